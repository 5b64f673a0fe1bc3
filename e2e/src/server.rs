//! A small blocking HTTPS server, with a thread for each connection so that a handler may block or misbehave.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::{Identity, Port, Reply, Value, pki};

static TLS: LazyLock<Arc<ServerConfig>> = LazyLock::new(|| tls(&pki::LOOPBACK));

fn tls(identity: &Identity) -> Arc<ServerConfig> {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    let builder = ServerConfig::builder_with_provider(pki::crypto()).with_safe_default_protocol_versions().unwrap();
    Arc::new(builder.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap())
}

pub(crate) type Connection = StreamOwned<ServerConnection, TcpStream>;

/// A request that a proxy or webhook received.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    pub received: Instant,
}

impl Request {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    /// A query parameter, still percent-encoded.
    pub fn query(&self, name: &str) -> Option<&str> {
        let (_, query) = self.target.split_once('?')?;
        query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The body, or null if it is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.query("watch"), Some("true" | "1"))
    }

    pub fn is_dry_run(&self) -> bool {
        self.query("dryRun").is_some()
    }

    /// Whether it can change anything.
    pub fn is_write(&self) -> bool {
        self.method != "GET" && !self.is_dry_run()
    }

    pub fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if reader.read_until(b'\n', &mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed.parse(&head).map_err(io::Error::other)?;
        let pair = |header: &httparse::Header| {
            (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into_owned())
        };
        let mut request = Self {
            method: parsed.method.unwrap_or_default().to_owned(),
            target: parsed.path.unwrap_or_default().to_owned(),
            headers: parsed.headers.iter().map(pair).collect(),
            body: Vec::new(),
            received: Instant::now(),
        };
        if request.header("transfer-encoding").is_some() {
            read_chunks(reader, &mut request.body)?;
        } else if let Some(length) = request.header("content-length") {
            request.body.resize(length.parse().map_err(io::Error::other)?, 0);
            reader.read_exact(&mut request.body)?;
        }
        Ok(request)
    }
}

fn read_chunks(reader: &mut impl BufRead, body: &mut Vec<u8>) -> io::Result<()> {
    loop {
        let mut line = String::new();
        reader.read_line(&mut line)?;
        let size = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
        reader.by_ref().take(size).read_to_end(body)?;
        reader.read_line(&mut line)?;
        if size == 0 {
            return Ok(());
        }
    }
}

/// Accepts connections until dropped, and then cuts those still open.
pub struct Listener {
    address: String,
    /// `None` once it is closing.
    connections: Arc<Mutex<Option<HashMap<usize, TcpStream>>>>,
    acceptor: Option<JoinHandle<()>>,
}

impl Listener {
    pub fn start(port: &Port, serve: impl Fn(TcpStream) + Send + Sync + 'static) -> Self {
        let (socket, serve) = (port.listen(), Arc::new(serve));
        let connections = Arc::new(Mutex::new(Some(HashMap::new())));
        let open = connections.clone();
        let acceptor = thread::spawn(move || {
            for (id, stream) in socket.incoming().flatten().enumerate() {
                match open.lock().unwrap().as_mut() {
                    Some(open) => open.insert(id, stream.try_clone().unwrap()),
                    None => return,
                };
                let _ = stream.set_nodelay(true);
                let (serve, open) = (serve.clone(), open.clone());
                thread::spawn(move || {
                    // A handler that panics must still close its connection, or the client would hang.
                    let _ = panic::catch_unwind(AssertUnwindSafe(|| serve(stream)));
                    open.lock().unwrap().as_mut().map(|open| open.remove(&id));
                });
            }
        });
        Self { address: port.address(), connections, acceptor: Some(acceptor) }
    }

    /// Serves HTTPS. An error from `handle` closes the connection.
    pub(crate) fn https(
        port: &Port,
        handle: impl Fn(Request, &mut Connection) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::with_tls(port, TLS.clone(), handle)
    }

    /// Gives every request this reply, under the harness's certificate.
    pub fn always(port: &Port, reply: Reply) -> Self {
        Self::https(port, move |_, connection| respond(connection, &reply))
    }

    /// Serves HTTPS under another certificate than the harness's.
    pub fn https_as(
        identity: &Identity,
        port: &Port,
        answer: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self::with_tls(port, tls(identity), move |request, connection| respond(connection, &answer(&request)))
    }

    fn with_tls(
        port: &Port,
        tls: Arc<ServerConfig>,
        handle: impl Fn(Request, &mut Connection) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::start(port, move |stream| {
            let mut reader = BufReader::new(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), stream));
            while Request::read(&mut reader).and_then(|request| handle(request, reader.get_mut())).is_ok() {}
        })
    }

    pub(crate) fn cut_connections(&self) {
        cut(self.connections.lock().unwrap().as_ref());
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        cut(self.connections.lock().unwrap().take().as_ref());
        // Wakes the acceptor, which then finds it closing.
        let _ = TcpStream::connect(&self.address);
        self.acceptor.take().map(JoinHandle::join);
    }
}

fn cut(connections: Option<&HashMap<usize, TcpStream>>) {
    for stream in connections.into_iter().flat_map(HashMap::values) {
        let _ = stream.shutdown(Shutdown::Both);
    }
}

/// Headers that describe one hop's connection, and so are never passed on.
pub(crate) fn is_hop_header(name: &str) -> bool {
    ["connection", "content-length", "host", "transfer-encoding"].contains(&name)
}

pub(crate) fn head(code: u16, headers: &[(String, String)], framing: &str) -> Vec<u8> {
    let mut head = format!("HTTP/1.1 {code} \r\n");
    for (name, value) in headers.iter().filter(|(name, _)| !is_hop_header(name)) {
        head += &format!("{name}: {value}\r\n");
    }
    format!("{head}{framing}\r\n\r\n").into_bytes()
}

pub(crate) fn respond(connection: &mut Connection, reply: &Reply) -> io::Result<()> {
    let mut bytes = head(reply.code, &reply.headers, &format!("content-length: {}", reply.body.len()));
    bytes.extend(&reply.body);
    connection.write_all(&bytes)?;
    connection.flush()
}
