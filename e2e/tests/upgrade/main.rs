//! `check`, `prepare` and `rescue`, against releases that the real kubectl and Helm then install.

mod dependents;
mod edits;
mod fixture;
mod loss;
mod methods;
mod outage;
mod release;
mod rescue;
mod rollbacks;
mod safety;
mod schemas;
mod values;
mod versions;
