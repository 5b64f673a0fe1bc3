//! The guard: a validating admission webhook that refuses a change of a CRD which would destroy data.

mod answer;
mod certificate;
mod look;
mod message;
mod open_looks;
mod renewal;
mod review;
mod server;
mod verdict;

use std::rc::Rc;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::answer::Guard;
pub use self::renewal::GuardConfig;
use crate::migrate::Engine;
use crate::migrate::save::Store;
use crate::model::Crd;

pub struct GuardOptions {
    pub listener: TcpListener,
    pub config: GuardConfig,
    /// Every refusal becomes a warning.
    pub only_warns: bool,
}

/// The controller that the guard runs in.
pub trait GuardHost {
    fn engine(&self) -> &Engine;

    fn store(&self) -> &Store;

    /// Whether the CRD is in the controller's API groups.
    fn reaches(&self, crd: &Crd) -> bool;

    /// Whether the controller migrates the CRD unasked.
    fn migrates(&self, crd: &Crd) -> bool;

    /// Called once the guard has a certificate that the API server trusts.
    fn announce_ready(&self);

    /// Called for each request but a dry run.
    fn record(&self, outcome: GuardOutcome, incident: Option<Incident>);
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GuardOutcome {
    Allowed,
    Warned,
    Denied,
}

/// A change that was refused, or that went through although it may do harm.
pub struct Incident {
    pub crd: Arc<Crd>,
    /// Unlike the reply, it names the sender and objects.
    pub note: String,
    /// Whether a pass of ours, which has no reason to wait, may let the next try through.
    pub needs_pass: bool,
}

/// Returns a few seconds after `stop`, once the API server has had time to turn to another replica.
pub async fn run(host: Rc<dyn GuardHost>, options: GuardOptions, stop: CancellationToken) {
    let (certificates, certificate) = watch::channel(None);
    let cluster = host.engine().cluster.unpaced();
    let guard = Rc::new(Guard::new(host.clone(), options.only_warns));
    let serve = |tls| {
        certificates.send_replace(Some(tls));
        host.announce_ready();
    };
    tokio::select! {
        never = renewal::run(&cluster, &options.config, serve) => match never {},
        () = server::run(options.listener, certificate, guard, stop) => {}
    }
}

#[cfg(test)]
mod tests;
