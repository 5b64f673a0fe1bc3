//! `-f URL`.

use std::io::{BufRead, BufReader, Write};

use e2e::*;

use crate::{check, finds_the_loss, lossy_release};

/// A release behind a password and a redirect.
fn site() -> Site {
    let login = format!("Basic {}", base64("me:hunter2"));
    Site::start(move |request| match request.path() {
        "/latest" => Reply::new(302, "text/html", "").header("location", "v2/crds.yaml"),
        "/loop" => Reply::new(302, "text/html", "").header("location", "/loop"),
        "/v2/crds.yaml" if request.header("authorization") == Some(&login) => {
            Reply::new(200, "text/plain", lossy_release())
        }
        _ => Reply::new(404, "text/plain", lossy_release()),
    })
}

fn check_url(site: &Site, path: &str) -> Cmd {
    let url = site.url(path).replace("://", "://me:hunter2@");
    check().arg("-f").arg(url).env("SSL_CERT_FILE", site.certificate_file())
}

#[test]
fn a_release_is_fetched_and_its_password_is_not_shown() {
    finds_the_loss(check_url(&site(), "/latest?token=hunter2")).never_says("hunter2");
}

#[test]
fn an_error_page_a_loop_and_an_unknown_certificate_are_refused() {
    let site = site();
    check_url(&site, "/absent").run().exits(2).says(&site.url("/absent")).says("404").never_says("hunter2");
    check_url(&site, "/loop").run().exits(2).says("redirects more than 10 times");
    check().arg("-f").arg(site.url("/latest")).run().exits(2).says("certificate");
}

/// Checks what a plain HTTP server sends after this head.
fn check_reply(head: &'static str, body: impl Iterator<Item = Vec<u8>> + Send + 'static) -> Output {
    let port = Port::reserve();
    let listener = port.listen();
    std::thread::spawn(move || {
        let mut stream = listener.accept().unwrap().0;
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        std::iter::once(head.into()).chain(body).try_for_each(|bytes: Vec<u8>| stream.write_all(&bytes))
    });
    check().arg("-f").arg(format!("http://{}/crds.yaml", port.address())).run()
}

#[test]
fn a_download_that_breaks_off_is_not_taken_for_the_release() {
    let start = std::iter::once(lossy_release().into_bytes());
    check_reply("HTTP/1.1 200 OK\r\ncontent-length: 100000\r\n\r\n", start).exits(2).says("cannot be fetched");
}

#[test]
fn a_download_without_end_is_refused() {
    check_reply("HTTP/1.1 200 OK\r\n\r\n", std::iter::repeat(vec![b'#'; 1 << 20])).exits(2).says("256 MiB");
}
