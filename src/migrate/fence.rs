//! Waits until nothing can be stored at an old version any more.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::snapshot::CrdSnapshot;
use super::{AttemptEnd, Engine, Options, Reporter};
use crate::api::{FenceKind, Phase, Reason};
use crate::model::migration::fence::{self, ServerState};
use crate::model::{BuiltIn, Obstacle, remedy};

const FIRST_POLL: Duration = Duration::from_millis(100);
const LONGEST_POLL: Duration = Duration::from_secs(2);

/// Proof that every write of a resource from now on is encoded at the storage version. Only this module makes one.
pub struct Fenced<'a, R> {
    resource: &'a R,
    kind: FenceKind,
}

impl<'a, R> Fenced<'a, R> {
    /// The resource, in the state that the fence was raised for.
    pub fn resource(&self) -> &'a R {
        self.resource
    }

    pub fn kind(&self) -> FenceKind {
        self.kind
    }
}

pub enum ServersState {
    Current,
    /// The named API server has not seen the storage version.
    Stale(String),
    /// No server is known to be stale, but not all are confirmed to be current.
    Unknown,
}

/// Whether the API servers have seen the storage version, by a sample that began no earlier than `since`.
pub async fn survey(snapshot: &CrdSnapshot<'_>, since: Instant) -> Result<ServersState, Obstacle> {
    let crd = &snapshot.crd;
    let version = crd.served().next().ok_or_else(remedy::no_served_version)?;
    let mut verdict = ServersState::Current;
    for sample in snapshot.engine.servers.sample(&crd.group, &version.name, &crd.names.plural, since).await? {
        match fence::judge(crd, &sample.published) {
            ServerState::Stale => return Ok(ServersState::Stale(sample.server)),
            ServerState::Unknown => verdict = ServersState::Unknown,
            ServerState::Current => {}
        }
    }
    Ok(verdict)
}

/// Waits at the fence. `is_recent` says that the CRD has changed since the time in its `managedFields`.
pub async fn raise<'a, 'e>(
    snapshot: &'a CrdSnapshot<'e>,
    options: &Options,
    mut is_recent: bool,
    progress: &Reporter,
) -> Result<Fenced<'a, CrdSnapshot<'e>>, AttemptEnd> {
    let mut poll = FIRST_POLL;
    let patience = Instant::now() + snapshot.engine.cluster.limits().retry_for;
    let servers = loop {
        let servers = survey(snapshot, Instant::now()).await?;
        let ServersState::Stale(server) = servers else { break servers };
        if options.dry_run && Instant::now() > patience {
            let message =
                format!("{server} has not seen the storage version, so a dry run would prove nothing. Restart it");
            return Err(Obstacle::new(Reason::StaleServer, message).into());
        }
        is_recent = true;
        wait_for_server(&server, &format!("the storage version {}", snapshot.crd.storage_version), &mut poll, progress)
            .await;
        snapshot.confirm().await?;
    };

    let engine = snapshot.engine;
    let (server_time, now) = (engine.cluster.server_time(), Instant::now());
    let changed = if engine.cluster.version().dates_changes() { snapshot.crd.versions_changed } else { None };
    let dated = |wait| now + fence::remaining(wait, changed, server_time);
    let settled = match servers {
        ServersState::Current if !is_recent => dated(engine.settle),
        _ => now + engine.settle,
    };
    if !options.dry_run {
        let soaked = dated(options.soak);
        if soaked > settled {
            wait(soaked, Reason::Soaking, "giving the new operator and its webhook time to come up", progress).await;
        }
        wait(
            settled,
            Reason::Settling,
            "requests that began before the storage version changed may still store the old one",
            progress,
        )
        .await;
    }
    let kind = match servers {
        ServersState::Current => engine.servers.kind(),
        _ => FenceKind::Sampled,
    };
    Ok(Fenced { resource: snapshot, kind })
}

/// Nothing records when a built-in resource's encoding changed, so the servers must agree and the wait is in full.
pub async fn raise_for_built_in<'a>(
    engine: &Engine,
    resource: &'a BuiltIn,
    options: &Options,
    progress: &Reporter,
) -> Result<Fenced<'a, BuiltIn>, Obstacle> {
    let mut poll = FIRST_POLL;
    loop {
        let samples =
            engine.servers.sample(&resource.group, &resource.version, &resource.names.plural, Instant::now()).await?;
        let Some(odd) = samples.iter().find(|sample| sample.published != samples[0].published) else { break };
        wait_for_server(&odd.server, "the storage version that another one has", &mut poll, progress).await;
    }
    if !options.dry_run {
        let why = "requests that began before a change of key or version may still store the old one";
        wait(Instant::now() + engine.settle, Reason::Settling, why, progress).await;
    }
    Ok(Fenced { resource, kind: engine.servers.kind() })
}

async fn wait_for_server(server: &str, what: &str, poll: &mut Duration, progress: &Reporter) {
    progress.send_modify(|progress| {
        // A stale server may have stored already migrated objects at the old version again.
        progress.checkpoint = None;
        // A short lag is normal, so the first poll does not report it.
        if *poll > FIRST_POLL {
            progress.report.enter(
                Phase::Waiting,
                Reason::StaleServer,
                format!("{server} has not seen {what}. If this lasts, restart it"),
            );
        }
    });
    sleep(*poll).await;
    *poll = (*poll * 2).min(LONGEST_POLL);
}

async fn wait(until: Instant, reason: Reason, why: &str, progress: &Reporter) {
    if until > Instant::now() {
        progress.send_modify(|progress| {
            progress.report.enter(Phase::Waiting, reason, why);
            progress.until = Some(until);
        });
        sleep_until(until).await;
        progress.send_modify(|progress| progress.until = None);
    }
}
