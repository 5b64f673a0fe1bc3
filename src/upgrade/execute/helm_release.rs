use crate::api::Reason;
use crate::cluster::Cluster;
use crate::cluster::helm::{self, Location, Revision};
use crate::migrate::save::Store;
use crate::model::remedy::Blocker;
use crate::model::reply::Kind;
use crate::upgrade::finding::Repoint;
use crate::upgrade::stored_manifest;

const MOST_CONFLICTS: usize = 5;

/// Edits the revisions that an upgrade and an uninstall start from. Earlier ones stay as the history that they are.
pub async fn repoint(
    cluster: &Cluster,
    release: &Location,
    repoint: &Repoint,
    backup: &Store,
    dry_run: bool,
) -> Result<(), Blocker> {
    let Some(to) = &repoint.to else { return Ok(()) };
    let failed = |why: &str| {
        Blocker::new(
            Reason::RequestFailed,
            format!("the Helm release {}/{} was left as it is: {why}", release.namespace, release.name),
        )
    };
    let (from, to) = (repoint.api_version(&repoint.from), repoint.api_version(to));
    let edit = |manifest: &mut String| {
        let edited = stored_manifest::repoint(manifest, &repoint.kind, &from, &to).ok_or_else(|| {
            failed("its manifest cannot be edited safely. Upgrade it to a chart that uses a newer version")
        })?;
        Ok::<_, Blocker>(std::mem::replace(manifest, edited) != *manifest)
    };
    for _ in 0..MOST_CONFLICTS {
        let keep = |revision: Revision| (revision.location() == *release).then_some(revision);
        let mut releases = helm::releases(cluster, release.driver, Some(&release.namespace), keep).await?;
        let Some(current) = releases.remove(release) else { return Ok(()) };
        if current.is_pending {
            return Err(failed("Helm is working on it. Run the command again when that has ended"));
        }
        let mut has_met_conflict = false;
        for revision in [current.read, current.newer.flatten()].into_iter().flatten() {
            let mut record = revision.record()?;
            let mut is_changed = edit(&mut record.manifest)?;
            for hook in record.uninstall_hooks() {
                is_changed |= edit(hook)?;
            }
            if !is_changed {
                continue;
            }
            backup.keep_whole(vec![revision.document()]).await?;
            match revision.set_manifests(cluster, &record, dry_run).await {
                Err(error) if error.kind == Kind::Conflict => has_met_conflict = true,
                outcome => outcome?,
            }
        }
        if !has_met_conflict {
            return Ok(());
        }
    }
    Err(failed("something keeps writing it"))
}
