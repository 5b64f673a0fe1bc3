//! Five upgrades that failed in the field, from ../shared/corpus: reproduced, foretold, repaired, installed.

mod aso;
mod corpus;
mod datadog;
mod guard;
mod knative;
mod offline;
mod pulumi;
#[path = "../upgrade/release.rs"]
#[expect(dead_code, reason = "the upgrade tests use the rest")]
mod release;
mod strict;
mod sveltos;
