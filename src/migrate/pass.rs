//! One pass over a resource: pages in, objects rewritten in parallel, a checkpoint behind them.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc;

use super::breaker::CircuitBreaker;
use super::compare::Compared;
use super::fence::Fenced;
use super::rewrite::{RewriteScope, Rewriter};
use super::scan::{self, Batch, Listed};
use super::tally::{Notes, Tally, Verdict};
use super::{Engine, Options, Reporter};
use crate::api::{Checkpoint, Counts, Failure, Phase, Reason, Report};
use crate::cluster::{Coverage, Endpoint, Pager};
use crate::model::{BuiltIn, Obstacle, Route, StaleObjects, Target, remedy, text};

/// A checkpoint advances by whole pages, so a restarted controller repeats at most this many objects.
const PAGE_ITEMS: usize = 200;
/// How often the rules of mutating admission are read again.
const RULES_AGE: Duration = Duration::from_secs(10);

/// Proof that a complete pass, begun after the fence, left no object unaccounted for. Only this module makes one.
pub struct CleanPass<'a, R> {
    resource: &'a R,
    dry_run: bool,
    pub summary: PassSummary,
}

impl<'a, R> CleanPass<'a, R> {
    /// The resource, in the state that the fence was raised for.
    pub fn resource(&self) -> &'a R {
        self.resource
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }
}

/// What a pass that reached the end of the list has found.
pub struct PassSummary {
    pub objects: Counts,
    pub stale: StaleObjects,
    first_failure: Option<Failure>,
}

impl PassSummary {
    fn require_clean(self) -> Result<Self, Obstacle> {
        if self.objects.failed == 0 {
            return Ok(self);
        }
        let objects = text::count(self.objects.failed, "object");
        Err(match &self.first_failure {
            Some(first) => Obstacle::new(
                first.reason,
                format!("{objects} cannot be rewritten. {}: {}", first.object(), first.message),
            ),
            None => Obstacle::new(Reason::RequestFailed, format!("{objects} cannot be rewritten. Migrate again")),
        })
    }
}

pub struct Pass<'a> {
    engine: &'a Engine,
    target: Target,
    route: Option<&'a Route>,
    options: &'a Options,
    progress: &'a Reporter,
    /// The endpoints to list through, in order of preference.
    listable: Vec<Endpoint>,
    resource: (&'a str, &'a str),
}

/// A page whose objects are not all done.
struct OpenPage {
    waiting: usize,
    objects: Counts,
    next: Option<String>,
}

impl<'a> Pass<'a> {
    pub fn custom(engine: &'a Engine, route: &'a Route, options: &'a Options, progress: &'a Reporter) -> Self {
        let crd = route.crd();
        let at = |version: &str| Endpoint::custom(&engine.cluster, crd, version);
        let others = crd.served().filter(|version| **version != route.write);
        let listable = [&route.write].into_iter().chain(others).map(|version| at(&version.name)).collect();
        let (target, resource) = (Target::Custom(crd.clone().into()), (&*crd.group, &*crd.names.plural));
        Self { engine, target, route: Some(route), options, progress, listable, resource }
    }

    pub fn built_in(engine: &'a Engine, resource: &'a BuiltIn, options: &'a Options, progress: &'a Reporter) -> Self {
        let listable = vec![Endpoint::built_in(&engine.cluster, resource).metadata()];
        let (target, resource) = (Target::BuiltIn(resource.clone()), (&*resource.group, &*resource.names.plural));
        Self { engine, target, route: None, options, progress, listable, resource }
    }

    /// Compares every object and saves its values, and writes none. Returns whether it could compare them all.
    pub async fn look_ahead(&self) -> Result<bool, Obstacle> {
        let (rewriter, views) = (self.rewriter(RewriteScope::Everything), self.views());
        let (mut tally, mut are_all_compared) = (Tally::default(), true);
        let mut pager = Pager::new(&self.engine.cluster, None);
        while !views.is_empty() && !pager.is_done() {
            let mut batch = self.batch(&mut pager, &views).await?;
            let may_mutate = self.may_mutate(&batch, RULES_AGE).await;
            are_all_compared &= rewriter.compare_page(&mut batch.objects, may_mutate).await?;
            are_all_compared &= batch.coverage == Coverage::Complete;
            let mut entries = Vec::new();
            for Compared { id, obstacle, notes, .. } in batch.objects.into_iter().filter_map(|listed| listed.compared) {
                let verdict =
                    obstacle.map_or(Verdict::Stored { was_written: false, stale: Vec::new() }, Verdict::Failed);
                entries.push(tally.record(&id, verdict, notes));
            }
            self.progress.send_modify(|progress| {
                for entry in entries {
                    progress.seen += 1;
                    progress.report.objects += entry.counts;
                    progress.report.failures.extend(entry.failure);
                }
                self.tell(&tally, &mut progress.report);
            });
        }
        Ok(are_all_compared)
    }

    pub async fn rewrite_all<'f, R>(&self, fenced: &Fenced<'f, R>) -> Result<CleanPass<'f, R>, Obstacle> {
        self.progress.send_modify(|progress| progress.report.fence = Some(fenced.kind()));
        let summary = self.resume_or_sweep().await?.require_clean()?;
        Ok(CleanPass { resource: fenced.resource(), dry_run: self.options.dry_run, summary })
    }

    async fn resume_or_sweep(&self) -> Result<PassSummary, Obstacle> {
        let resume = self.progress.borrow().checkpoint.clone();
        if let Some(checkpoint) = resume {
            let had_failures = checkpoint.objects.failed > 0;
            match self.sweep(RewriteScope::Everything, Some(checkpoint)).await {
                // Start over: a checkpoint only counts its failures, and an etcd restore can void its token.
                Ok(_) if had_failures => {}
                Err(obstacle) if obstacle.reason == Reason::RequestFailed => {}
                ending => return ending,
            }
        }
        self.sweep(RewriteScope::Everything, None).await
    }

    /// For a CRD whose objects are all at the storage version already.
    pub async fn repair_owners(&self) -> Result<PassSummary, Obstacle> {
        self.sweep(RewriteScope::StaleOwners, None).await?.require_clean()
    }

    async fn sweep(&self, scope: RewriteScope, resume: Option<Checkpoint>) -> Result<PassSummary, Obstacle> {
        let behind = resume.as_ref().map(|checkpoint| checkpoint.objects).unwrap_or_default();
        self.progress.send_modify(|progress| {
            let doing = match (scope, self.options.dry_run) {
                (RewriteScope::StaleOwners, _) => "checking field owners",
                (RewriteScope::Everything, true) => "trying each rewrite as a dry run",
                (RewriteScope::Everything, false) => "rewriting objects",
            };
            progress.report.enter(Phase::Running, Reason::Migrating, doing);
            (progress.report.objects, progress.seen) = (behind, behind.migrated + behind.failed);
            progress.report.failures.clear();
            progress.checkpoint.clone_from(&resume);
        });
        let rewriter = self.rewriter(scope);
        // The next page is fetched while this one is worked on.
        let (sender, batches) = mpsc::channel(1);
        let mut tally = Tally::default();
        let ending = futures::try_join!(
            self.read(&rewriter, resume.map(|checkpoint| checkpoint.token), sender),
            self.work(&rewriter, batches, behind, &mut tally),
        );
        self.progress.send_modify(|progress| {
            self.tell(&tally, &mut progress.report);
            progress.report.failures.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
            progress.checkpoint.take_if(|_| ending.is_ok());
        });
        let (coverage, ()) = ending?;
        coverage.require_complete()?;
        let report = &self.progress.borrow().report;
        let (objects, first_failure) = (report.objects, report.failures.first().cloned());
        Ok(PassSummary { objects, stale: tally.stale, first_failure })
    }

    fn rewriter(&self, scope: RewriteScope) -> Rewriter<'_> {
        Rewriter::new(self.engine, &self.target, self.route, self.options, self.progress, scope)
    }

    /// Adds the warnings so far to the report, including where values are saved.
    fn tell(&self, tally: &Tally, report: &mut Report) {
        let (cluster, store) = (&self.engine.cluster, &self.options.store);
        let restore = store.restore_command(cluster, &self.target);
        let of_route = |route: &Route| [route.crd().report().warnings, route.warnings.clone()].concat();
        report.warnings = self.route.into_iter().flat_map(of_route).chain(tally.warnings(&restore)).collect();
        if tally.saved > 0 && !self.options.dry_run {
            report.saved_values = Some(store.saved_values(cluster, &self.target, tally.saved));
        }
    }

    /// The other versions through which each object has to be read.
    fn views(&self) -> Vec<Endpoint> {
        let sources =
            self.route.iter().flat_map(|route| &route.sources).filter(|source| self.options.needs_view(source));
        sources.map(|source| Endpoint::of(&self.engine.cluster, &self.target, Some(&source.version.name))).collect()
    }

    async fn batch(&self, pager: &mut Pager, views: &[Endpoint]) -> Result<Batch, Obstacle> {
        scan::batch(pager, &self.listable, views).await.map_err(|error| remedy::for_resource(error, self.target.crd()))
    }

    async fn may_mutate(&self, batch: &Batch, rules_age: Duration) -> bool {
        let (group, plural) = self.resource;
        !batch.objects.is_empty() && self.engine.admission.within(rules_age).await.may_match(group, plural)
    }

    /// Sends each page along with whether mutating admission may touch its objects.
    async fn read(
        &self,
        rewriter: &Rewriter<'_>,
        token: Option<String>,
        batches: mpsc::Sender<(Batch, bool)>,
    ) -> Result<Coverage, Obstacle> {
        let views = if rewriter.scope == RewriteScope::Everything { self.views() } else { Vec::new() };
        let mut pager = Pager::new(&self.engine.cluster, token).with_pages_of_at_most(PAGE_ITEMS);
        let mut listed = self.progress.borrow().seen;
        let mut rules_age = Duration::from_secs(1);
        let mut coverage = Coverage::Complete;
        while !pager.is_done() {
            let Ok(room) = batches.reserve().await else { break };
            let mut batch = self.batch(&mut pager, &views).await?;
            coverage = coverage.max(batch.coverage);
            if coverage == Coverage::Filtered {
                // A checkpoint would let the next pass skip the objects that are hidden behind it.
                batch.next = None;
            }
            listed += batch.objects.len() as u64;
            let remaining = batch.remaining.or(pager.is_done().then_some(0));
            self.progress.send_modify(|progress| progress.total = remaining.map(|remaining| listed + remaining));
            let may_mutate = self.may_mutate(&batch, rules_age).await;
            rules_age = RULES_AGE;
            if !views.is_empty() {
                // If saving the page fails, each object that has values to save reports that failure itself.
                let _ = rewriter.compare_page(&mut batch.objects, may_mutate).await;
            }
            room.send((batch, may_mutate));
        }
        Ok(coverage)
    }

    async fn work(
        &self,
        rewriter: &Rewriter<'_>,
        mut batches: mpsc::Receiver<(Batch, bool)>,
        mut behind: Counts,
        tally: &mut Tally,
    ) -> Result<(), Obstacle> {
        let mut pages: BTreeMap<u64, OpenPage> = BTreeMap::new();
        let (mut page, mut may_mutate) = (0, false);
        let mut queue = Vec::<Listed>::new().into_iter();
        let mut breaker = CircuitBreaker::default();
        let mut running = FuturesUnordered::new();
        let (concurrency, mut has_answer) = (self.engine.cluster.limits().concurrency, false);
        loop {
            let width = match (breaker.is_tripped(), has_answer) {
                (true, _) => 1,
                // All writes may hang, so until one is answered this pass uses only its share of the concurrency.
                (false, false) => concurrency.div_ceil(self.engine.scan_slots.running().max(1)),
                (false, true) => concurrency,
            };
            for listed in queue.by_ref().take(width.saturating_sub(running.len())) {
                let spared = breaker.spares(listed.json.get());
                running.push(async move {
                    match spared {
                        Some(id) => Ok((page, (id, Verdict::NotTried, Notes::default()))),
                        None => rewriter.rewrite(listed, may_mutate).await.map(|done| (page, done)),
                    }
                });
            }
            let (number, (id, verdict, notes)) = tokio::select! {
                Some((batch, mutable)) = batches.recv(), if queue.len() == 0 && running.len() < width => {
                    (page, may_mutate) = (page + 1, mutable);
                    pages.insert(page, OpenPage { waiting: batch.objects.len(), objects: Counts::default(), next: batch.next });
                    queue = batch.objects.into_iter();
                    continue;
                }
                Some(done) = running.next() => done?,
                else => return breaker.conclude().inspect_err(|_| self.report_once()),
            };

            has_answer |= matches!(verdict, Verdict::Stored { .. });
            match &verdict {
                Verdict::Stored { .. } => breaker.succeeded(),
                Verdict::Failed(obstacle) => breaker.failed(&id, obstacle).inspect_err(|_| self.report_once())?,
                Verdict::Skipped | Verdict::NotTried => {}
            }
            let entry = tally.record(&id, verdict, notes);
            let refusal = entry.failure.as_ref().map(|failure| {
                Obstacle::new(failure.reason, format!("{} cannot be rewritten: {}", failure.object(), failure.message))
            });
            pages.entry(number).and_modify(|open| {
                open.waiting -= 1;
                open.objects += entry.counts;
            });
            let mut passed = None;
            while let Some(closed) =
                pages.first_entry().filter(|open| open.get().waiting == 0).map(|open| open.remove())
            {
                behind += closed.objects;
                passed = closed.next;
            }
            self.progress.send_modify(|progress| {
                progress.seen += 1;
                progress.report.objects += entry.counts;
                progress.report.failures.extend(entry.failure);
                if !self.options.dry_run {
                    progress.done += entry.counts;
                }
                if let Some(token) = passed
                    && rewriter.scope == RewriteScope::Everything
                    && !self.options.dry_run
                {
                    let crd = self.route.map(|route| route.crd().revision());
                    progress.checkpoint = Some(Checkpoint { crd, generation: 0, token, objects: behind });
                    self.tell(tally, &mut progress.report);
                }
            });
            if self.options.is_trial
                && let Some(refusal) = refusal
            {
                return Err(refusal);
            }
        }
    }

    /// A failure that all objects share is reported once for the resource, without a list of objects.
    fn report_once(&self) {
        self.progress.send_modify(|progress| {
            progress.report.failures.retain(|failure| !CircuitBreaker::may_be_shared(failure.reason))
        });
    }
}
