//! Survey, then judge.

use std::collections::BTreeMap;

use super::facts::{Facts, Gap};
use super::finding::{Code, Finding};
use super::survey::Survey;
use super::{CheckOptions, Release, judge, survey};
use crate::cluster::Cluster;
use crate::model::remedy::Blocker;

pub struct Checked {
    pub facts: Facts,
    /// The worst first.
    pub findings: Vec<Finding>,
    /// The codes that were not looked for in full, each with the first cause, or the first failure.
    pub skipped: BTreeMap<Code, Gap>,
}

/// Changes nothing. Fails only if the cluster cannot be reached, or its CRDs cannot be read.
pub async fn check(cluster: &Cluster, release: &Release, options: &CheckOptions) -> Result<Checked, Blocker> {
    whole(&Survey::start(cluster, release, options).await?).await
}

pub(super) async fn whole(survey: &Survey<'_>) -> Result<Checked, Blocker> {
    complete(survey, survey.facts().await?).await
}

pub(super) async fn complete(survey: &Survey<'_>, mut facts: Facts) -> Result<Checked, Blocker> {
    facts.dependents = survey.dependents(&facts).await?;
    Ok(judge::all(facts))
}

/// `former` stands for the cluster.
pub fn check_offline(former: &Release, release: &Release, options: &CheckOptions) -> Result<Checked, Blocker> {
    Ok(judge::all(survey::offline(former, release, options)?))
}
