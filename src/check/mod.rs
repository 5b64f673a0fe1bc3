//! Says what a change of CRDs will break. Nothing here does I/O.
//!
//! `compare` derives facts from CRDs and objects that a survey has read. `judges` turns the facts into findings.

mod code;
pub mod compare;
mod facts;
mod finding;
mod fix;
mod judges;
mod options;
pub mod removal;

pub use self::code::Code;
pub use self::facts::*;
pub use self::finding::{Evidence, Finding, Judge, JudgeRule, Severity, ignore_flag};
pub use self::fix::{Fix, FixCommand, Repair};
pub use self::judges::{Checked, judge, question};
pub use self::options::{CheckOptions, Ignore};
