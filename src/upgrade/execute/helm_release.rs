use crate::api::Reason;
use crate::cluster::Cluster;
use crate::cluster::helm::{self, Location, Revision};
use crate::migrate::Backup;
use crate::model::remedy::Blocker;
use crate::model::reply::Kind;
use crate::upgrade::finding::Repoint;
use crate::upgrade::stored_manifest;

const MOST_CONFLICTS: usize = 5;

/// Edits the revision that an upgrade starts from. Earlier ones stay as the history that they are.
pub async fn repoint(
    cluster: &Cluster,
    release: &Location,
    repoint: &Repoint,
    backup: Option<&Backup>,
    dry_run: bool,
) -> Result<(), Blocker> {
    let Some(to) = &repoint.to else { return Ok(()) };
    let failed = |why: &str| {
        Blocker::new(
            Reason::RequestFailed,
            format!("the Helm release {}/{} was left as it is: {why}", release.namespace, release.name),
        )
    };
    for _ in 0..MOST_CONFLICTS {
        let keep = |revision: Revision| (revision.location() == *release).then_some(revision);
        let mut releases = helm::releases(cluster, release.driver, Some(&release.namespace), keep).await?;
        let Some(current) = releases.remove(release) else { return Ok(()) };
        if current.is_pending {
            return Err(failed("Helm is working on it. Run the command again when that has ended"));
        }
        let Some(revision) = current.read else { return Ok(()) };
        let before = revision.record()?.manifest;
        let after = stored_manifest::repoint(
            &before,
            &repoint.kind,
            &repoint.api_version(&repoint.from),
            &repoint.api_version(to),
        )
        .ok_or_else(|| {
            failed("its manifest cannot be edited safely. Upgrade it to a chart that uses a newer version")
        })?;
        if after == before {
            return Ok(());
        }
        backup.map(|backup| backup.save_now(revision.document(), &[])).transpose()?;
        match revision.set_manifest(cluster, &after, dry_run).await {
            Err(error) if error.kind == Kind::Conflict => {}
            outcome => return Ok(outcome?),
        }
    }
    Err(failed("something keeps writing it"))
}
