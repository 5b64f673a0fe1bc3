//! Survey, then judge.

use std::collections::BTreeMap;

use super::facts::{Facts, Gap};
use super::finding::{Code, Finding};
use super::{CheckOptions, Release, judge, survey};
use crate::cluster::Cluster;
use crate::model::remedy::Blocker;

pub struct Checked {
    pub facts: Facts,
    /// The worst first.
    pub findings: Vec<Finding>,
    /// The codes that were not looked for in full, each with the first cause.
    pub skipped: BTreeMap<Code, Gap>,
}

/// Changes nothing. Fails only if the cluster cannot be reached, or its CRDs cannot be read.
pub async fn check(cluster: &Cluster, release: &Release, options: &CheckOptions) -> Result<Checked, Blocker> {
    Ok(judge::all(survey::live(cluster, release, options).await?))
}

/// `former` stands for the cluster.
pub fn check_offline(former: &Release, release: &Release, options: &CheckOptions) -> Result<Checked, Blocker> {
    Ok(judge::all(survey::offline(former, release, options)?))
}
