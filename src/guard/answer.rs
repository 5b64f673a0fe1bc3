//! From one request to its reply.

use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::look::{Look, LookContext, SaveWhen};
use super::message::Wording;
use super::open_looks::OpenLooks;
use super::review::{BadReview, Review, ReviewHeader};
use super::verdict::{self, GuardVerdict, GuardedChange, Notice};
use super::{GuardHost, GuardOutcome, Incident};
use crate::api::{GUARD_REFUSAL, PRODUCT, Reason};
use crate::check::compare::IncomingChange;
use crate::cluster::crds;
use crate::model::{Crd, Definition, Obstacle};

const READ_PATIENCE: Duration = Duration::from_secs(3);

pub struct Guard {
    host: Rc<dyn GuardHost>,
    context: Rc<LookContext>,
    looks: OpenLooks,
    only_warns: bool,
}

/// A request that has to be judged, with nothing left that borrows its body.
struct Question {
    change: Rc<GuardedChange>,
    /// Set if the live CRD could not be read or parsed. No object is read then, as the sender's copy is not trusted.
    failure: Option<Reason>,
    only_warns: bool,
    bytes: usize,
}

impl Guard {
    pub fn new(host: Rc<dyn GuardHost>, only_warns: bool) -> Self {
        let engine = host.engine();
        let context = Rc::new(LookContext::new(&engine.cluster, engine.catalog.clone(), host.store().clone()));
        Self { host, context, looks: OpenLooks::default(), only_warns }
    }

    /// Drops `body` before it reads any object.
    pub async fn answer(&self, body: impl AsRef<[u8]>, deadline: Instant) -> Result<Value, BadReview> {
        let review = Review::parse(body.as_ref())?;
        let question = self.question(&review, deadline).await;
        let header = review.header;
        drop(body);
        let Some(question) = question else { return Ok(self.reply(&header, None, Vec::new(), None)) };
        let mut verdict = self.verdict(&question, header.is_dry_run, deadline).await;
        verdict.notices.extend(question.change.notices());
        Ok(self.word(&header, &question, &verdict))
    }

    /// `None` if there is nothing to judge.
    async fn question(&self, review: &Review<'_>, deadline: Instant) -> Option<Question> {
        let old = review.old.as_ref()?;
        let watched = self.context.catalog.get(&old.crd.name).map(|history| history.crd);
        if verdict::passes_at_once(review, watched.as_deref()) {
            return None;
        }
        // Anyone can send a request, so its copy of the live CRD counts only if our watch shows the same.
        let (mut fresh, mut failure) = (None, None);
        if watched.as_deref() != Some(&old.crd) {
            let read = crds::read(&self.context.cluster, crds::one(&old.crd.name));
            match timeout_at(deadline.min(Instant::now() + READ_PATIENCE), read).await {
                Ok(Ok(found)) => fresh = Some(found?),
                Ok(Err(error)) => failure = Some(Obstacle::from(error).reason),
                Err(_) => failure = Some(Reason::ServerUnavailable),
            }
        }
        let json = fresh.as_ref().map_or(old.json, |fresh| &fresh.body);
        let live = Crd::parse(json).ok()?;
        let only_warns = self.only_warns
            || live.overrides.only_warns
            || review.new.as_ref().is_some_and(|new| new.crd.overrides.only_warns);
        let change = match &review.new {
            None => GuardedChange::Delete(live.into()),
            Some(new) if new.crd.encoding == live.encoding => return None,
            Some(new) => match (Definition::parse(json), Definition::parse(new.json)) {
                (Ok(now), Ok(next)) => GuardedChange::Update(IncomingChange::new(now, next).into()),
                _ => {
                    failure = Some(Reason::BadInput);
                    GuardedChange::Unparsed(live.into())
                }
            },
        };
        let bytes = review.new.as_ref().map_or(0, |new| json.len() + new.json.len());
        Some(Question { change: change.into(), failure, only_warns, bytes })
    }

    async fn verdict(&self, question: &Question, is_dry_run: bool, deadline: Instant) -> GuardVerdict {
        let change = &question.change;
        if !change.needs_objects() {
            return GuardVerdict::default();
        }
        if !self.host.reaches(change.live()) {
            return change.unchecked(Reason::OutOfScope);
        }
        if let Some(reason) = question.failure {
            return change.unchecked(reason);
        }
        let save = match (is_dry_run, question.only_warns) {
            (true, _) => SaveWhen::Never,
            (false, false) => SaveWhen::Allowed,
            (false, true) => SaveWhen::Always,
        };
        let look = Look { context: self.context.clone(), change: change.clone(), save };
        self.looks.verdict(look, question.bytes, deadline).await.unwrap_or_else(|| change.unchecked(Reason::TimedOut))
    }

    fn word(&self, header: &ReviewHeader, question: &Question, verdict: &GuardVerdict) -> Value {
        let Question { change, only_warns, .. } = question;
        let wording = Wording::of(change, self.host.migrates(change.live()));
        let mut warnings: Vec<_> = verdict.notices.iter().map(|notice| wording.notice(notice)).collect();
        if verdict.objections.is_empty() {
            let is_unchecked =
                |notice: &Notice| matches!(notice, Notice::Unchecked(reason) if *reason != Reason::OutOfScope);
            let warning = verdict.notices.iter().position(is_unchecked).and_then(|index| warnings.get(index));
            let incident = warning.and_then(|warning| self.incident(header, change, format!(" {warning}"), false));
            return self.reply(header, None, warnings, incident);
        }
        let objections = wording.objections(&verdict.objections);
        let (message, refusal);
        if *only_warns {
            (message, refusal) = (format!("{PRODUCT} only warns, but would refuse {objections}"), None);
            warnings.insert(0, message.clone());
        } else {
            message = format!("{GUARD_REFUSAL} {objections} {}", wording.way_through(&verdict.objections));
            // A warning tells of what the change does, and this one does nothing.
            (refusal, warnings) = (Some(message.as_str()), Vec::new());
        }
        let objects = verdict.objects().map(|objects| format!(" It concerns {objects}.")).unwrap_or_default();
        let needs_pass = !only_warns && wording.migrates && verdict.needs_migration();
        self.reply(header, refusal, warnings, self.incident(header, change, format!("{objects} {message}"), needs_pass))
    }

    /// `None` for a CRD that our watch does not know, which a stranger may have made up.
    fn incident(
        &self,
        header: &ReviewHeader,
        change: &GuardedChange,
        what: String,
        needs_pass: bool,
    ) -> Option<Incident> {
        let crd = self.context.catalog.get(&change.live().name)?.crd;
        // The soak after a move of storage leaves time for a rollback, and no stranger may cut that short.
        let needs_pass = needs_pass && crd.unverified_trim().is_some();
        Some(Incident { crd, note: format!("A request by {}.{what}", header.user), needs_pass })
    }

    fn reply(
        &self,
        header: &ReviewHeader,
        refusal: Option<&str>,
        warnings: Vec<String>,
        incident: Option<Incident>,
    ) -> Value {
        let outcome = match refusal {
            Some(_) => GuardOutcome::Denied,
            None if warnings.is_empty() => GuardOutcome::Allowed,
            None => GuardOutcome::Warned,
        };
        if !header.is_dry_run {
            self.host.record(outcome, incident);
        }
        header.reply(refusal, &warnings)
    }
}
