//! Proxies on the way to a server. Which servers `NO_PROXY` exempts is tested in `src/cluster/connect/no_proxy.rs`.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::thread;

use e2e::*;

use crate::clients::{CLIENTS, Client, Server, with_cluster};

/// Only the test's own proxy is ever given this name.
const HOST: &str = "api.corp.test";

/// A proxy that wants the login `me:hunter2@`, and leads to one server whatever name it is given.
struct Tunnel {
    _listener: Listener,
    port: Port,
}

impl Tunnel {
    fn to(server: &Server, handshake: fn(&mut TcpStream) -> io::Result<()>) -> Self {
        let (port, upstream) = (Port::reserve(), server.port.address());
        let listener = Listener::start(&port, move |mut client| {
            if handshake(&mut client).is_ok() {
                let server = TcpStream::connect(&upstream).unwrap();
                thread::scope(|scope| {
                    scope.spawn(|| pump(&client, &server));
                    pump(&server, &client);
                });
            }
        });
        Self { _listener: listener, port }
    }

    /// It has no scheme.
    fn address(&self) -> String {
        format!("me:hunter2%40@{}", self.port.address())
    }
}

fn pump(mut from: &TcpStream, mut to: &TcpStream) {
    let _ = io::copy(&mut from, &mut to);
    let _ = to.shutdown(Shutdown::Both);
}

fn http_connect(client: &mut TcpStream) -> io::Result<()> {
    let request = Request::read(&mut BufReader::new(&*client))?;
    if request.header("proxy-authorization") == Some(&format!("Basic {}", base64("me:hunter2@"))) {
        return client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
    }
    client.write_all(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")?;
    Err(io::ErrorKind::PermissionDenied.into())
}

/// The client must ask for `127.0.0.1`.
fn socks5(client: &mut TcpStream) -> io::Result<()> {
    let mut exchange = |reply: &[u8]| {
        let mut message = [0; 64];
        let length = client.read(&mut message)?;
        client.write_all(reply).map(|()| message[..length].to_vec())
    };
    exchange(&[5, 2])?;
    assert_eq!(exchange(&[1, 0])?, b"\x01\x02me\x08hunter2@");
    exchange(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).map(drop)
}

/// Asserts that every client gets through a proxy whose URL starts with `scheme`.
fn all_reach_the_server(scheme: &str, no_proxy: &str) {
    let identity = Identity::self_signed(HOST);
    let server = Server::start(&identity);
    let proxy = Tunnel::to(&server, http_connect);
    for client in CLIENTS {
        let command = server.call(client, HOST, &identity).env("NO_PROXY", no_proxy);
        command.env("HTTPS_PROXY", format!("{scheme}{}", proxy.address())).run().success();
    }
}

#[test]
fn a_proxy_needs_no_scheme() {
    all_reach_the_server("", "");
}

#[test]
fn a_no_proxy_list_may_end_in_a_comma() {
    all_reach_the_server("http://", "other.test,192.0.2.1:6443,");
}

#[test]
fn loopback_is_reached_directly() {
    let closed = Port::reserve();
    let identity = Identity::self_signed("127.0.0.1");
    let server = Server::start(&identity);
    for client in CLIENTS {
        let command = server.call(client, "127.0.0.1", &identity);
        command.env("HTTPS_PROXY", format!("http://{}", closed.address())).run().success();
    }
}

#[test]
fn the_kubeconfigs_proxy_serves_loopback_too() {
    let identity = Identity::self_signed("127.0.0.1");
    let (server, closed) = (Server::start(&identity), Port::reserve());
    for (scheme, proxy) in [("http", Tunnel::to(&server, http_connect)), ("socks5", Tunnel::to(&server, socks5))] {
        let kubeconfig = with_cluster(&json!({"server": format!("https://{}", closed.address()),
            "certificate-authority-data": base64(&identity.certificate),
            "proxy-url": format!("{scheme}://{}", proxy.address())}));

        kubeconfig.kubectl("get --raw /version").env("NO_PROXY", "*").run().success();
        kubeconfig.migrator("status").env("NO_PROXY", "*").run().success();
    }
}

#[test]
fn a_proxys_password_is_never_shown() {
    let identity = Identity::self_signed(HOST);
    let server = Server::start(&identity);
    let proxy = Tunnel::to(&server, http_connect);
    for (scheme, clue) in [("ftp", "HTTPS_PROXY"), ("http", "proxy authorization")] {
        for client in [Client::Cluster, Client::Download, Client::Oidc, Client::Webhook] {
            let url = format!("{scheme}://stranger:hunter2@{}", proxy.port.address());
            server.call(client, HOST, &identity).env("HTTPS_PROXY", url).run().never_says("hunter2").says(clue);
        }
    }
}
