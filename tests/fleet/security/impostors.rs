//! Links that say what no node of this program would.

use fogcep_node::grpc::fleet_client::FleetClient;
use fogcep_proto::{Hello, Member, Members, PROTOCOL, Up, down};
use fogcep_trust::{Identity, Token, tls};
use hyper_util::rt::TokioIo;
use tokio_stream::StreamExt;

use crate::harness::Fleet;

/// Sends those messages to a node, and gives the reason for which it ends the link.
#[tokio::main(flavor = "current_thread")]
pub(crate) async fn refusal(
    fleet: &Fleet,
    parent: &str,
    own: Option<&Identity>,
    messages: Vec<Up>,
) -> String {
    let pin = fleet.admin_token().parse::<Token>().unwrap().pin();
    let socket = tokio::net::TcpStream::connect(fleet.address(parent)).await.unwrap();
    let connector = tokio_rustls::TlsConnector::from(tls::for_link(pin, own));
    let mut stream = Some(connector.connect("any".try_into().unwrap(), socket).await.unwrap());
    let once = move |_| std::future::ready(stream.take().map(TokioIo::new).ok_or("ended"));
    let endpoint = tonic::transport::Endpoint::from_static("https://any");
    let link = async {
        let channel = endpoint.connect_with_connector(tower::service_fn(once)).await?;
        let sent = tokio_stream::iter(messages).chain(tokio_stream::pending());
        let mut answers = FleetClient::new(channel).link(sent).await?.into_inner();
        while let Some(answer) = answers.message().await? {
            if let Some(down::Body::Refusal(refusal)) = answer.body {
                return Ok(refusal.reason);
            }
        }
        anyhow::bail!("it hung up")
    };
    let outcome = tokio::time::timeout(std::time::Duration::from_secs(60), link).await;
    outcome.expect("the link stands").unwrap_or_else(|error| format!("{error:?}"))
}

pub(crate) fn identity(fleet: &mut Fleet, name: &'static str) -> Identity {
    fleet.add(name, &["cloud"], &[]);
    fleet.kill(name);
    Identity::open(&fleet.path(name), name).unwrap().unwrap()
}

#[test]
fn a_link_is_refused_without_a_certificate_or_in_anothers_name() {
    let mut fleet = Fleet::secure(&[]);
    fleet.add("relay", &["cloud"], &[]);
    let (gate, victim) = (identity(&mut fleet, "gate"), identity(&mut fleet, "victim"));
    let foreign = identity(&mut Fleet::secure(&[]), "victim");
    let hello =
        |name: &str| Up::from(Hello { protocol: PROTOCOL, name: name.into(), ..Hello::default() });
    for parent in ["cloud", "relay"] {
        let member = |name: &str| Member { name: name.into(), boot: 9, ..Member::default() };
        let below = Member { parent: "gate".into(), ..member("victim") };
        let mut bare = Members { changed: vec![member("gate"), below], gone: vec![] };
        gate.vouch(&mut bare, parent);
        // As a node that lay above the victim once could have kept it.
        let mut replayed = bare.clone();
        victim.vouch(&mut replayed, "relay");

        for (own, messages, words) in [
            (None, vec![hello("victim")], "only an enrolled node may link"),
            (Some(&gate), vec![hello("victim")], "`gate` may not speak as `victim`"),
            (Some(&gate), vec![hello("gate"), bare.into()], "no proof that `victim`"),
            (Some(&gate), vec![hello("gate"), replayed.into()], "no proof that `victim`"),
        ] {
            let said = refusal(&fleet, parent, own, messages);
            assert!(said.contains(words), "{words}: {said}");
        }
        // The handshake fails, and what the client sees of that is a race.
        refusal(&fleet, parent, Some(&foreign), vec![hello("victim")]);
    }
    assert_eq!(fleet.await_state("nodes", "victim", "unreachable")["parent"], "cloud");
}
