//! How a server's address may be written.

use std::io::{BufReader, Write};
use std::sync::{Arc, Mutex};

use e2e::*;

use crate::clients::{Client, Server};

#[test]
fn a_server_with_no_scheme_is_plain_http_and_gets_no_credentials() {
    let (port, requests) = (Port::reserve(), Arc::new(Mutex::new(Vec::new())));
    let (api, received) = (Plane::shared().api(), requests.clone());
    // It stands in for `kubectl proxy`.
    let _listener = Listener::start(&port, move |mut stream| {
        let request = Request::read(&mut BufReader::new(&stream)).unwrap();
        let body = api.get(&request.target).text();
        received.lock().unwrap().push(request);
        write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}").unwrap();
    });
    let widgets = Widgets::stale(Plane::shared(), 1);
    let kubeconfig = widgets.plane.kubeconfig().with_server(&port.address());
    let kubeconfig = kubeconfig.with_user(json!({"token": "hunter2", "as": "someone"}));

    kubeconfig.kubectl("get --raw /version").run().success();
    kubeconfig.migrator("status").arg(&widgets.name).run().success();

    for request in requests.lock().unwrap().iter() {
        assert_eq!((request.header("authorization"), request.header("impersonate-user")), (None, Some("someone")));
    }
}

#[test]
fn a_tls_server_with_no_scheme_is_an_error_that_shows_the_scheme() {
    let kubeconfig = Plane::shared().kubeconfig();
    let address = kubeconfig.server().trim_start_matches("https://");
    kubeconfig.with_server(address).kubectl("get --raw /version").run().exits(1);
    kubeconfig.with_server(address).migrator("status").run().exits(3).says(&format!("http://{address}"));
}

#[test]
fn a_servers_password_is_sent_in_place_of_the_token_and_never_shown() {
    let proxy = Proxy::start(Plane::shared());
    proxy.intercept(|_| Action::Reply(Reply::new(404, "text/plain", "")));
    let kubeconfig = proxy.kubeconfig().with_server(&proxy.url().replace("://", "://me:hunter2@"));

    kubeconfig.kubectl("get --raw /version").run().exits(1);
    kubeconfig.migrator("status").run().exits(3).never_says("hunter2").says(proxy.url());

    let login = format!("Basic {}", base64("me:hunter2"));
    assert_eq!(proxy.count(|request| request.header("authorization") != Some(&login)), 0);
}

#[test]
fn a_webhooks_password_is_never_shown() {
    let server = Server::start(&Identity::self_signed("127.0.0.1"));
    let call = server.call(Client::Webhook, "me:hunter2@127.0.0.1", &Identity::self_signed("127.0.0.1"));
    call.run().exits(1).never_says("hunter2").says(&server.port.address());
}
