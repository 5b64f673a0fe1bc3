//! Webhook servers on loopback, driven by closures.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::server::{Listener, respond};
use crate::{Port, Reply, Value, ca_bundle, items, json, text};

type Handler = Arc<dyn Fn(&Value) -> Value + Send + Sync>;

/// An HTTPS server for conversion or admission reviews. A handler that unwinds drops the connection. It stops when dropped.
pub struct Webhook {
    listener: Mutex<Option<Listener>>,
    port: Port,
    handler: Handler,
    calls: Arc<AtomicUsize>,
}

impl Webhook {
    /// A conversion webhook. `convert` edits an object, still with its old `apiVersion`, for the version given,
    /// such as `v1`; an error fails the whole review.
    pub fn conversion(convert: impl Fn(&mut Value, &str) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self::serving(move |request| {
            let desired = &request["desiredAPIVersion"];
            let version = text(desired).rsplit('/').next().unwrap();
            let mut objects = items(&request["objects"]).to_vec();
            let outcome = objects
                .iter_mut()
                .try_for_each(|object| convert(object, version).map(|()| object["apiVersion"] = desired.clone()));
            match outcome {
                Ok(()) => json!({"result": {"status": "Success"}, "convertedObjects": objects}),
                Err(message) => json!({"result": {"status": "Failure", "message": message}}),
            }
        })
    }

    /// A conversion webhook for a field of `spec` that is called `old` in `v1alpha1`, and `new` elsewhere.
    pub fn renaming(old: &'static str, new: &'static str) -> Self {
        Self::conversion(move |object, version| {
            let (from, to) = if version == crate::OLD { (new, old) } else { (old, new) };
            if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut)
                && let Some(value) = spec.remove(from)
            {
                spec.insert(to.to_owned(), value);
            }
            Ok(())
        })
    }

    /// `handler` turns a review's `request` into its `response`.
    pub(crate) fn serving(handler: impl Fn(&Value) -> Value + Send + Sync + 'static) -> Self {
        let webhook = Self {
            listener: Mutex::default(),
            port: Port::reserve(),
            handler: Arc::new(handler),
            calls: Arc::default(),
        };
        webhook.start();
        webhook
    }

    pub fn url(&self) -> String {
        format!("https://{}/", self.port.address())
    }

    pub fn client_config(&self) -> Value {
        json!({"url": self.url(), "caBundle": ca_bundle()})
    }

    /// The `spec.conversion` of a CRD that uses it.
    pub fn conversion_spec(&self) -> Value {
        json!({"strategy": "Webhook",
            "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": self.client_config()}})
    }

    /// How many reviews it has received.
    pub fn calls(&self) -> usize {
        self.calls.load(Ordering::SeqCst)
    }

    /// Cuts its connections and refuses new ones.
    pub fn stop(&self) {
        *self.listener.lock().unwrap() = None;
    }

    /// Listens again, at the same URL.
    pub fn start(&self) {
        self.stop();
        let (handler, calls) = (self.handler.clone(), self.calls.clone());
        let listener = Listener::https(&self.port, move |request, connection| {
            calls.fetch_add(1, Ordering::SeqCst);
            let review = request.json();
            let mut response = handler(&review["request"]);
            response["uid"] = review["request"]["uid"].clone();
            let body = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
            respond(connection, &Reply::new(200, "application/json", body.to_string()))
        });
        *self.listener.lock().unwrap() = Some(listener);
    }
}
