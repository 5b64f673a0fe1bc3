//! Prometheus metrics. No label names an object.

use std::collections::BTreeMap;

use prometheus::core::Collector;
use prometheus::{IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder};

use super::causes;
use crate::api::Report;
use crate::check::removal::Removal;
use crate::guard::GuardOutcome;
use crate::migrate::Progress;
use crate::model::crd::Version;

pub struct Metrics {
    registry: Registry,
    pub(super) leader: IntGauge,
    needing_migration: IntGauge,
    blocked: IntGaugeVec,
    resource_blocked: IntGaugeVec,
    migrated: IntCounter,
    failed: IntCounter,
    trims: IntCounter,
    values_lost: IntCounterVec,
    removable: IntGaugeVec,
    held: IntGaugeVec,
    allowed: IntCounter,
    warned: IntCounter,
    denied: IntCounter,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let registry = Registry::new_custom(Some("storage_migrator".to_owned()), None)?;
        let gauge = |name, help| register(&registry, IntGauge::new(name, help)?);
        let gauges = |name, help, labels| register(&registry, IntGaugeVec::new(Opts::new(name, help), labels)?);
        let counters = |name, help, labels| register(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let objects = counters("objects_total", "Objects that a pass dealt with, by outcome.", &["outcome"])?;
        let decisions = counters("guard_decisions_total", "The guard's answers, dry runs aside.", &["verdict"])?;
        let needing = "CRDs whose storedVersions hold an old version, in any API group.";
        let blocked = "Resources that are Blocked or Unreadable, by reason.";
        let by_reason = "1 for each reason for which a resource is Blocked or Unreadable.";
        let held = "1 for each reason for which a version cannot be removed.";
        let lost = "Values at risk that another client's write removed. They were saved.";
        Ok(Self {
            leader: gauge("leader", "1 if this process does the work, 0 if it stands by.")?,
            needing_migration: gauge("crds_needing_migration", needing)?,
            blocked: gauges("blocked_migrations", blocked, &["reason"])?,
            resource_blocked: gauges("resource_blocked", by_reason, &["resource", "reason"])?,
            migrated: objects.get_metric_with_label_values(&["migrated"])?,
            failed: objects.get_metric_with_label_values(&["failed"])?,
            trims: register(&registry, IntCounter::new("trims_total", "Times that storedVersions was trimmed.")?)?,
            values_lost: counters("values_lost_total", lost, &["resource"])?,
            removable: gauges(
                "version_removable",
                "1 if the version could be removed from its CRD today.",
                &["resource", "version"],
            )?,
            held: gauges("version_held", held, &["resource", "version", "deprecated", "reason"])?,
            allowed: decisions.get_metric_with_label_values(&["allowed"])?,
            warned: decisions.get_metric_with_label_values(&["warned"])?,
            denied: decisions.get_metric_with_label_values(&["denied"])?,
            registry,
        })
    }

    pub(super) fn count(&self, resource: &str, before: &Progress, after: &Progress) {
        if after.values_lost > before.values_lost {
            self.values_lost.with_label_values(&[resource]).inc_by(after.values_lost - before.values_lost);
        }
        self.migrated.inc_by(after.done.migrated - before.done.migrated);
        self.failed.inc_by(after.done.failed - before.done.failed);
        self.trims.inc_by(after.trims - before.trims);
    }

    /// Takes each version with the name of its CRD.
    pub(super) fn set_versions<'a>(&self, versions: impl IntoIterator<Item = (&'a str, &'a Version, Removal)>) {
        self.removable.reset();
        self.held.reset();
        for (resource, Version { name, is_deprecated, .. }, Removal { holds, .. }) in versions {
            self.removable.with_label_values(&[resource, name]).set(holds.is_empty().into());
            for hold in holds {
                self.held
                    .with_label_values(&[resource, name, &is_deprecated.to_string(), &hold.reason.to_string()])
                    .set(1);
            }
        }
    }

    pub(super) fn count_decision(&self, outcome: GuardOutcome) {
        match outcome {
            GuardOutcome::Allowed => self.allowed.inc(),
            GuardOutcome::Warned => self.warned.inc(),
            GuardOutcome::Denied => self.denied.inc(),
        }
    }

    /// A resource may have several reports, one for each request that covers it.
    pub(super) fn set_blocked<'a>(&self, reports: impl IntoIterator<Item = &'a Report>) {
        let mut by_resource: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for report in reports.into_iter().filter(|report| report.phase.is_stuck()) {
            by_resource.entry(&report.name).or_default().extend(causes::reasons(report));
        }
        self.blocked.reset();
        self.resource_blocked.reset();
        for (resource, reasons) in by_resource {
            // Each resource counts once, so that the sum over all reasons is the number of resources.
            if let Some(first) = reasons.first() {
                self.blocked.with_label_values(&[first.to_string()]).inc();
            }
            for reason in reasons {
                self.resource_blocked.with_label_values(&[resource, &reason.to_string()]).set(1);
            }
        }
    }

    pub(super) fn render(&self, needing_migration: usize) -> prometheus::Result<String> {
        self.needing_migration.set(i64::try_from(needing_migration).unwrap_or(i64::MAX));
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }
}

fn register<T: Collector + Clone + 'static>(registry: &Registry, metric: T) -> prometheus::Result<T> {
    registry.register(Box::new(metric.clone())).map(|()| metric)
}
