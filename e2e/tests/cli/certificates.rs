//! Which certificates of a server are accepted.

use e2e::*;

use crate::clients::{CLIENTS, Client, Server, with_cluster};

const HOST: &str = "127.0.0.1";

#[test]
fn a_self_signed_certificate_is_its_own_authority() {
    for identity in [Identity::self_signed(HOST), Identity::self_signed_p521(HOST)] {
        let server = Server::start(&identity);
        for client in CLIENTS {
            server.call(client, HOST, &identity).run().success();
        }
    }
}

#[test]
fn a_wrong_name_an_expired_certificate_and_another_authority_are_refused() {
    let [misnamed, valid, other] = ["localhost", HOST, HOST].map(Identity::self_signed);
    let expired = Identity::self_signed_and_expired(HOST);
    for (presented, trusted, cause) in [
        (&misnamed, &misnamed, "not valid for name"),
        (&expired, &expired, "certificate expired"),
        (&valid, &other, "UnknownIssuer"),
    ] {
        let server = Server::start(presented);
        for client in CLIENTS {
            let output = server.call(client, HOST, trusted).run();
            let output = output.says(if matches!(client, Client::Kubectl) { "x509: " } else { cause });
            assert_ne!(output.code, Some(0), "{output}");
        }
    }
}

#[test]
fn a_real_api_server_with_a_p521_key_is_reached_by_its_tls_server_name() {
    let (identity, files) = (Identity::self_signed_p521("localhost"), Scratch::new());
    let (certificate, key) = (files.write("tls.crt", &identity.certificate), files.write("tls.key", &identity.key));
    let flag = format!("--tls-sni-cert-key={},{}:localhost", certificate.display(), key.display());
    let plane = Plane::options().flags(&flag).start();
    let mut document = plane.kubeconfig().document();
    document["clusters"][0]["cluster"] =
        json!({"server": plane.api().url(), "tls-server-name": "localhost", "certificate-authority": certificate});
    let kubeconfig = files.write("config", document.to_string());

    plane.kubectl("get namespace default --kubeconfig").arg(&kubeconfig).run().success();
    plane.migrator("status --kubeconfig").arg(&kubeconfig).run().success();
}

#[test]
fn a_kubeconfig_can_switch_the_check_off() {
    let server = Server::start(&Identity::self_signed_and_expired("localhost"));
    let cluster = json!({"server": format!("https://{}", server.port.address()), "insecure-skip-tls-verify": true});
    with_cluster(&cluster).migrator("status").run().success();
}
