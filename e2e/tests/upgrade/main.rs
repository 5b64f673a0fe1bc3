//! `check`, `prepare` and `rescue`, against releases that the real kubectl and Helm then install.

mod dependents;
mod edits;
mod effects;
mod fixture;
mod fleet;
mod gate;
mod helm;
mod invalid;
mod journey;
mod long_record;
mod loss;
mod methods;
mod outage;
mod plans;
mod references;
mod release;
mod removed;
mod rescue;
mod rollbacks;
mod safety;
mod schemas;
mod serving;
mod unproven;
mod values;
mod versions;
