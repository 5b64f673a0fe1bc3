//! A web server on loopback, for input that is given by URL.

use std::io::Write;
use std::path::PathBuf;

use crate::pki::ca_pem;
use crate::server::{Listener, head, respond};
use crate::{Port, Reply, Request, Scratch};

/// Serves HTTPS until it is dropped.
pub struct Site {
    _listener: Listener,
    port: Port,
    files: Scratch,
}

impl Site {
    pub fn start(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let port = Port::reserve();
        let listener = Listener::https(&port, move |request, connection| {
            let reply = answer(&request);
            if request.method != "HEAD" {
                return respond(connection, &reply);
            }
            connection.write_all(&head(
                reply.code,
                &reply.headers,
                &format!("content-length: {}", reply.body.len()),
            ))?;
            connection.flush()
        });
        // Once, since tests that share a site read it at any time.
        let files = Scratch::new();
        files.write("ca.pem", ca_pem());
        Self { _listener: listener, port, files }
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.port.address())
    }

    /// A value for `SSL_CERT_FILE` that trusts it.
    pub fn certificate_file(&self) -> PathBuf {
        self.files.join("ca.pem")
    }
}
