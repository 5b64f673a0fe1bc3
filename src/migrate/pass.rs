//! One pass over a resource: pages in, objects rewritten in parallel, a checkpoint behind them.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc;

use super::breaker::CircuitBreaker;
use super::fence::Fenced;
use super::rewrite::{Rewriter, Scope};
use super::scan::{self, Batch, Listed};
use super::tally::{Notes, Tally, Verdict};
use super::{Engine, Options, Reporter};
use crate::api::{Checkpoint, Counts, Failure, Phase, Reason, Warning};
use crate::cluster::{Coverage, Endpoint, Pager};
use crate::model::remedy::{self, Blocker};
use crate::model::retire::StaleObjects;
use crate::model::route::{Check, Route};
use crate::model::target::BuiltIn;
use crate::model::text;

/// The most that a restarted controller does twice, as a checkpoint moves by whole pages.
const PAGE_ITEMS: usize = 200;

/// Proof that a complete pass, begun after the fence, left no object unaccounted for. Only this module makes one.
pub struct CleanPass<'a, R> {
    resource: &'a R,
    dry_run: bool,
    pub summary: Summary,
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
pub struct Summary {
    pub objects: Counts,
    pub stale: StaleObjects,
    first_failure: Option<Failure>,
}

impl Summary {
    fn require_clean(self) -> Result<Self, Blocker> {
        if self.objects.failed == 0 {
            return Ok(self);
        }
        let objects = text::count(self.objects.failed, "object");
        Err(match &self.first_failure {
            Some(first) => Blocker::new(
                first.reason,
                format!("{objects} cannot be rewritten. {}: {}", first.object(), first.message),
            ),
            None => Blocker::new(Reason::RequestFailed, format!("{objects} cannot be rewritten. Migrate again")),
        })
    }
}

pub struct Pass<'a> {
    engine: &'a Engine,
    route: Option<&'a Route>,
    options: &'a Options,
    progress: &'a Reporter,
    /// The endpoint that is written through, whole.
    endpoint: Endpoint,
    /// What to list through: the first if possible.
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
        Self {
            engine,
            route: Some(route),
            options,
            progress,
            endpoint: at(&route.write.name),
            listable,
            resource: (&crd.group, &crd.names.plural),
        }
    }

    pub fn built_in(engine: &'a Engine, resource: &'a BuiltIn, options: &'a Options, progress: &'a Reporter) -> Self {
        let endpoint = Endpoint::built_in(&engine.cluster, resource);
        let listable = vec![endpoint.metadata()];
        Self {
            engine,
            route: None,
            options,
            progress,
            endpoint,
            listable,
            resource: (&resource.group, &resource.names.plural),
        }
    }

    pub async fn rewrite_all<'f, R>(&self, fenced: &Fenced<'f, R>) -> Result<CleanPass<'f, R>, Blocker> {
        self.progress.send_modify(|progress| progress.report.fence = Some(fenced.kind()));
        let summary = self.resume_or_sweep().await?.require_clean()?;
        Ok(CleanPass { resource: fenced.resource(), dry_run: self.options.dry_run, summary })
    }

    async fn resume_or_sweep(&self) -> Result<Summary, Blocker> {
        let resume = self.progress.borrow().checkpoint.clone();
        if let Some(checkpoint) = resume {
            let had_failures = checkpoint.objects.failed > 0;
            match self.sweep(Scope::Everything, Some(checkpoint)).await {
                // The failures behind the checkpoint are only a number. Or its token is no good, as after an etcd restore.
                Ok(_) if had_failures => {}
                Err(blocker) if blocker.reason == Reason::RequestFailed => {}
                ending => return ending,
            }
        }
        self.sweep(Scope::Everything, None).await
    }

    /// For a CRD whose objects are all at the storage version already.
    pub async fn repair_owners(&self) -> Result<Summary, Blocker> {
        self.sweep(Scope::StaleOwners, None).await?.require_clean()
    }

    async fn sweep(&self, scope: Scope, resume: Option<Checkpoint>) -> Result<Summary, Blocker> {
        let behind = resume.as_ref().map(|checkpoint| checkpoint.objects).unwrap_or_default();
        self.progress.send_modify(|progress| {
            let doing = match (scope, self.options.dry_run) {
                (Scope::StaleOwners, _) => "checking field owners",
                (Scope::Everything, true) => "trying each rewrite as a dry run",
                (Scope::Everything, false) => "rewriting objects",
            };
            progress.report.enter(Phase::Running, Reason::Migrating, doing);
            (progress.report.objects, progress.seen) = (behind, behind.migrated + behind.failed);
            progress.report.failures.clear();
            progress.checkpoint.clone_from(&resume);
        });
        let rewriter = Rewriter::new(self.engine, self.route, self.options, self.progress, &self.endpoint, scope);
        // The next page is fetched while this one is worked on.
        let (sender, batches) = mpsc::channel(1);
        let mut tally = Tally::default();
        let ending = futures::try_join!(
            self.read(scope, resume.map(|checkpoint| checkpoint.token), sender),
            self.work(&rewriter, batches, behind, &mut tally),
        );
        self.progress.send_modify(|progress| {
            progress.report.warnings = self.warnings(&tally);
            progress.report.failures.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
            progress.checkpoint.take_if(|_| ending.is_ok());
        });
        let (coverage, ()) = ending?;
        coverage.require_complete()?;
        let report = &self.progress.borrow().report;
        let (objects, first_failure) = (report.objects, report.failures.first().cloned());
        Ok(Summary { objects, stale: tally.stale, first_failure })
    }

    fn warnings(&self, tally: &Tally) -> Vec<Warning> {
        let of_route = |route: &Route| [route.crd().report().warnings, route.warnings.clone()].concat();
        self.route.into_iter().flat_map(of_route).chain(tally.warnings()).collect()
    }

    /// Sends each page along with whether mutating admission may touch its objects.
    async fn read(
        &self,
        scope: Scope,
        token: Option<String>,
        batches: mpsc::Sender<(Batch, bool)>,
    ) -> Result<Coverage, Blocker> {
        let crd = self.route.map(Route::crd);
        let mut views = Vec::new();
        if let Some(route) = self.route.filter(|_| scope == Scope::Everything) {
            let wanted = route.sources.iter().filter(|source| {
                source.may_be_stored && (source.check != Check::Needless || self.options.backup.is_some())
            });
            views
                .extend(wanted.map(|source| Endpoint::custom(&self.engine.cluster, route.crd(), &source.version.name)));
        }
        let mut pager = Pager::new(&self.engine.cluster, token).with_pages_of_at_most(PAGE_ITEMS);
        let mut listed = self.progress.borrow().seen;
        let mut rules_age = Duration::from_secs(1);
        let mut coverage = Coverage::Complete;
        while !pager.is_done() {
            let Ok(room) = batches.reserve().await else { break };
            let mut batch = scan::batch(&mut pager, &self.listable, &views)
                .await
                .map_err(|error| remedy::for_resource(error, crd))?;
            coverage = coverage.max(batch.coverage);
            if coverage == Coverage::Filtered {
                // A checkpoint would let the next pass skip the objects that are hidden behind it.
                batch.next = None;
            }
            listed += batch.objects.len() as u64;
            let remaining = batch.remaining.or(pager.is_done().then_some(0));
            self.progress.send_modify(|progress| progress.total = remaining.map(|remaining| listed + remaining));
            let may_mutate = !batch.objects.is_empty()
                && self.engine.admission.within(rules_age).await.may_match(self.resource.0, self.resource.1);
            rules_age = Duration::from_secs(10);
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
    ) -> Result<(), Blocker> {
        let mut pages: BTreeMap<u64, OpenPage> = BTreeMap::new();
        let (mut page, mut may_mutate) = (0, false);
        let mut queue = Vec::<Listed>::new().into_iter();
        let mut breaker = CircuitBreaker::default();
        let mut running = FuturesUnordered::new();
        let (concurrency, mut has_answer) = (self.engine.cluster.limits().concurrency, false);
        loop {
            let width = match (breaker.is_tripped(), has_answer) {
                (true, _) => 1,
                // Its writes may all hang, so it takes only its share of the requests in flight until one has not.
                (false, false) => concurrency.div_ceil(self.engine.turns.running().max(1)),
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
                Verdict::Failed(blocker) => breaker.failed(&id, blocker).inspect_err(|_| self.report_once())?,
                Verdict::Skipped | Verdict::NotTried => {}
            }
            let entry = tally.record(&id, verdict, notes);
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
                if let Some(token) = passed.filter(|_| rewriter.scope == Scope::Everything && !self.options.dry_run) {
                    let crd = self.route.map(|route| route.crd().revision());
                    progress.checkpoint = Some(Checkpoint { crd, generation: 0, token, objects: behind });
                    progress.report.warnings = self.warnings(tally);
                }
            });
        }
    }

    /// A failure that all objects share is the resource's, and no list of objects adds to that.
    fn report_once(&self) {
        self.progress.send_modify(|progress| {
            progress.report.failures.retain(|failure| !CircuitBreaker::may_be_shared(failure.reason))
        });
    }
}
