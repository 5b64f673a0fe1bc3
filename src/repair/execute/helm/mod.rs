//! Repairs a Helm release's records: for every CRD of the plan and in every revision that counts, or not at all.

mod objects;
mod stored_manifest;
mod witnesses;

use serde_json::Value;

use super::edit::FreshCrd;
use crate::api::Reason;
use crate::cluster::Cluster;
use crate::cluster::helm::{self, HelmRecord, Revision};
use crate::convert::{ExactConversion, KnownCrd, Webhooks};
use crate::migrate::save::Store;
use crate::model::{ApiError, Edit, ErrorKind, HelmReleaseId, Obstacle};
use crate::repair::step::{Action, Step};

const MOST_CONFLICTS: usize = 5;

pub struct HelmRepair<'a> {
    pub cluster: &'a Cluster,
    pub webhooks: &'a Webhooks,
    pub release: &'a HelmReleaseId,
    pub plan: &'a [Step],
    pub backup: &'a Store,
    pub dry_run: bool,
}

impl HelmRepair<'_> {
    /// Edits the revisions that an upgrade and an uninstall start from. Earlier ones stay as the history that they are.
    pub async fn run(&self) -> Result<(), Obstacle> {
        let release = self.release;
        for _ in 0..MOST_CONFLICTS {
            let keep = |revision: Revision| (revision.location() == *release).then_some(revision);
            let mut releases = helm::releases(self.cluster, release.driver, Some(&release.namespace), keep).await?;
            let Some(current) = releases.remove(release) else { return Ok(()) };
            if current.is_pending {
                let why = "Helm is working on it. Run the command again when that has ended";
                return Err(self.left(Reason::RequestFailed, why));
            }
            let edits = self.edits([current.read, current.newer.flatten()].into_iter().flatten().collect()).await?;
            self.backup.keep_whole(edits.iter().map(|(revision, _)| revision.document()).collect()).await?;
            match self.write(&edits).await {
                Err(error) if error.kind == ErrorKind::Conflict => {}
                outcome => return Ok(outcome?),
            }
        }
        Err(self.left(Reason::RequestFailed, "something keeps writing it"))
    }

    /// The revisions that must change, each with its new record.
    async fn edits(&self, revisions: Vec<Revision>) -> Result<Vec<(Revision, HelmRecord)>, Obstacle> {
        let mut records = revisions.iter().map(Revision::record).collect::<Result<Vec<_>, _>>()?;
        let texts = |record: &mut HelmRecord| Vec::from_iter(record.manifests().map(|text| text.clone()));
        let before: Vec<_> = records.iter_mut().map(texts).collect();
        for step in self.plan {
            if let Action::RepointHelmRelease { release, repoint } = &step.action
                && release == self.release
                && let Some(to) = &repoint.to
            {
                let conversion = ExactConversion { known: &self.crd(&step.crd).await?, from: &repoint.from, to };
                objects::convert(self.cluster, self.webhooks, &conversion, &mut records).await.map_err(|why| {
                    let way_out = format!("Upgrade the release to a chart that uses {}", repoint.api_version(to));
                    self.left(Reason::DataLoss, &format!("{why}. {way_out}"))
                })?;
            }
        }
        let mut edits = Vec::new();
        for ((revision, mut record), before) in revisions.into_iter().zip(records).zip(before) {
            if texts(&mut record) != before {
                edits.push((revision, record));
            }
        }
        Ok(edits)
    }

    /// The CRD with the versions that the plan adds, which a dry run has not added.
    async fn crd(&self, name: &str) -> Result<KnownCrd, Obstacle> {
        let mut value = FreshCrd::require(self.cluster, name).await?.value;
        for step in self.plan.iter().filter(|step| step.crd == name && step.precedes_migration()) {
            if let Action::Edit { edit: Edit::AddVersion(entry), .. } = &step.action
                && let Some(Value::Array(versions)) = value.pointer_mut("/spec/versions")
                && versions.iter().all(|version| version["name"] != entry["name"])
            {
                versions.push(entry.clone());
            }
        }
        KnownCrd::parse(value.to_string().as_bytes())
            .map_err(|_| self.left(Reason::RequestFailed, &format!("the CRD {name} cannot be read")))
    }

    /// Each revision is an object of its own. If one cannot be written, those before it are put back.
    async fn write(&self, edits: &[(Revision, HelmRecord)]) -> Result<(), ApiError> {
        let mut written: Vec<(Revision, &Revision)> = Vec::new();
        for (revision, record) in edits {
            match revision.set_manifests(self.cluster, record, self.dry_run).await {
                Ok(_) if self.dry_run => {}
                Ok(now) => written.push((now, revision)),
                Err(error) => {
                    for (now, before) in written {
                        now.revert(self.cluster, before).await?;
                    }
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    fn left(&self, reason: Reason, why: &str) -> Obstacle {
        let HelmReleaseId { namespace, name, .. } = self.release;
        Obstacle::new(reason, format!("the Helm release {namespace}/{name} was left as it is: {why}"))
    }
}
