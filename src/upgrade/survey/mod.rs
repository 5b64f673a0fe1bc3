//! Gathers the facts about a release and a cluster. It reads and dry-runs, and never writes.

mod admission;
mod apply;
mod change;
mod children;
mod clients;
mod crds;
mod helm;
mod manifests;
mod objects;
mod offline;
mod overview;
mod prunings;
mod refusals;
mod removed;
mod serving;
mod views;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
pub use helm::render_context;
use jiff::Timestamp;
pub use offline::offline;
pub use overview::{Overview, overview};
use tokio::sync::OnceCell;

use self::change::Subject;
use self::crds::LiveCrds;
use super::edit::Move;
use super::facts::{CrdFacts, Dependents, Fact, Facts, Gap, Partial, Server, StorageFix};
use super::release::ReleaseCrd;
use super::{CheckOptions, Release};
use crate::api::{Reason, Report};
use crate::cluster::{Cluster, Servers};
use crate::migrate::{Engine, Options, Reporter};
use crate::model::crd::Definition;
use crate::model::remedy::Blocker;
use crate::model::reply::{ApiError, Kind};
use crate::model::target::Target;
use crate::model::validate;

/// CRDs that are held in memory, parsed, at once.
const AT_ONCE: usize = 8;

/// One look at a cluster.
pub struct Survey<'a> {
    cluster: &'a Cluster,
    release: &'a Release,
    options: &'a CheckOptions,
    live: LiveCrds,
    /// The command's own, if it has one. It knows the API servers that the user has named.
    given_engine: Option<&'a Engine>,
    /// These two are costly, and most surveys need neither.
    helm: OnceCell<Partial<helm::StoredRelease>>,
    own_engine: OnceCell<Engine>,
}

impl<'a> Survey<'a> {
    pub async fn start(cluster: &'a Cluster, release: &'a Release, options: &'a CheckOptions) -> Result<Self, Blocker> {
        let live = crds::list(cluster, release).await?;
        Ok(Self {
            cluster,
            release,
            options,
            live,
            given_engine: None,
            helm: OnceCell::new(),
            own_engine: OnceCell::new(),
        })
    }

    pub async fn with_engine(
        engine: &'a Engine,
        release: &'a Release,
        options: &'a CheckOptions,
    ) -> Result<Self, Blocker> {
        Ok(Self { given_engine: Some(engine), ..Self::start(&engine.cluster, release, options).await? })
    }

    /// All that can block a release.
    pub async fn facts(&self) -> Result<Facts, Blocker> {
        let Self { release, live, .. } = self;
        let known =
            release.crds.iter().filter_map(|(name, entry)| Some(self.crd(live.get(name)?.json.as_deref()?, entry)));
        let mut crds: Vec<CrdFacts> = stream::iter(known).buffered(AT_ONCE).try_collect().await?;
        let new = release.crds.iter().filter(|(name, _)| !live.contains_key(*name));
        let new = stream::iter(new).map(|(_, entry)| apply::first_install(self, entry));
        let new_crds: Vec<_> = new.buffered(AT_ONCE).try_collect().await?;
        let mut new_crds: Vec<_> = new_crds.into_iter().flatten().collect();
        crds::find_collisions(live, &mut crds, &mut new_crds);

        let removed::Members { owners, removed } = removed::survey(self).await?;
        Ok(Facts {
            options: self.options.clone(),
            server: Some(Server { time: self.cluster.server_time().unwrap_or_else(Timestamp::now) }),
            manifests: manifests::survey(self, &crds, &new_crds).await?,
            crds,
            new_crds,
            owners,
            removed_crds: removed,
            dependents: Dependents::unknown(&Gap::NotAsked),
        })
    }

    /// What else relies on the versions that go. This reads the whole cluster, and can only warn.
    pub async fn dependents(&self, facts: &Facts) -> Result<Dependents, Blocker> {
        let sampled = Servers::new(self.cluster, Vec::new());
        let servers = self.given_engine.map_or(&sampled, |engine| &engine.servers);
        Ok(Dependents {
            watchers: clients::survey(self.cluster, servers, &facts.crds).await?,
            children: children::survey(self, &facts.crds).await?,
            helm_uses: helm::uses(self, &facts.crds).await?,
            admission: admission::survey(self, &facts.crds, &facts.owners).await?,
        })
    }

    async fn crd(&self, live: &str, entry: &ReleaseCrd) -> Result<CrdFacts, Blocker> {
        let subject = Subject::new(live, entry, self.options)?;
        let mut facts = subject.facts();
        facts.applies = apply::update(self, &subject, &facts).await?;
        if let Some(change) = &subject.change {
            let ratchets = validate::server_ratchets(self.cluster.git_version());
            let views = views::of(change, &facts.storage_fix, self.options, ratchets);
            facts.objects = objects::survey(self.cluster, &facts, views).await?;
            facts.rehearsal = self.rehearse(&facts, &change.now).await?;
        }
        if self.options.installed {
            facts.serving = serving::survey(self.cluster, &facts, &subject.live).await?;
        }
        Ok(facts)
    }

    /// What a conversion webhook loses shows only in a dry run of the migration or, before storage moves, in the two views.
    async fn rehearse(&self, crd: &CrdFacts, now: &Definition) -> Result<Option<Fact<Report>>, Blocker> {
        let census = match &crd.objects.census {
            _ if !converts_by_webhook(crd, self.options) => return Ok(None),
            Ok(census) if census.count == 0 || census.conversion_fails => return Ok(None),
            Ok(census) => census,
            Err(gap) => return Ok(Some(Err(gap.clone()))),
        };
        let dropped = crd.now.version_names().into_iter().filter(|version| crd.drops(version));
        let retire = dropped.chain(census.stale.versions.clone()).collect();
        let (force, accepted) = (self.options.migrates_all, self.options.accepted.clone());
        let options = Options { dry_run: true, force, retire, accepted, ..Options::default() };
        let engine = match self.engine().await {
            Ok(engine) => engine,
            Err(error) => return Ok(Some(Err(dry_run_gap(error)?))),
        };
        if let StorageFix::Move(step) = &crd.storage_fix {
            return match engine.look_before_move(now.clone(), &step.to, &options).await {
                Ok(report) => Ok(Some(Ok(report))),
                Err(cause) => Ok(Some(Err(gap(cause)?))),
            };
        }
        let report =
            engine.migrate(&Target::Custom(crd.now.clone().into()), &options, &Reporter::default()).await.report;
        if let (true, Some(reason), Some(message)) = (report.phase.is_stuck(), report.reason, &report.message) {
            let gap = dry_run_gap(Blocker::new(reason, message))?;
            // What it found before it was refused still counts.
            if !gap.is_failure() && report.failures.is_empty() {
                return Ok(Some(Err(gap)));
            }
        }
        Ok(Some(Ok(report)))
    }

    async fn engine(&self) -> Result<&Engine, ApiError> {
        match self.given_engine {
            Some(engine) => Ok(engine),
            None => {
                self.own_engine
                    .get_or_try_init(|| Engine::start(self.cluster.clone(), Duration::ZERO, Vec::new()))
                    .await
            }
        }
    }

    /// Whether a refused list of Secrets or ConfigMaps is only skipped. To name a Helm release is to ask for that look.
    fn may_lack_secrets(&self, error: &ApiError) -> bool {
        error.kind == Kind::Forbidden && self.options.helm_release.is_none()
    }
}

/// Whether a migration is due that goes through a webhook, to a version that can be read.
fn converts_by_webhook(crd: &CrdFacts, options: &CheckOptions) -> bool {
    let can_be_read =
        matches!(crd.storage_fix, StorageFix::NotNeeded | StorageFix::Move(Move { was_served: true, .. }));
    crd.now.webhook.is_some() && can_be_read && crd.needs_migration(options)
}

/// A dry run takes the right to write, which nobody should have to grant for a check.
fn dry_run_gap(cause: impl Into<Blocker>) -> Result<Gap, Blocker> {
    let cause = cause.into();
    if cause.reason == Reason::Forbidden { Ok(Gap::MayNotDryRun) } else { gap(cause) }
}

/// A look that lacks a right or a service leaves a gap. One that has lost the cluster ends the command.
fn gap(cause: impl Into<Blocker>) -> Result<Gap, Blocker> {
    let cause = cause.into();
    if matches!(cause.reason, Reason::ServerUnavailable | Reason::Unauthorized) {
        Err(cause)
    } else {
        Ok(Gap::Failed(cause))
    }
}
