//! What a server's answer means for a result.

use std::time::Duration;

use http::{Response, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use crate::sink::{Outcome, SinkError};

/// The status decides the outcome, so only a little of a body is read, and not for long.
const MAX_BODY_BYTES: usize = 16 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) struct Answer {
    status: StatusCode,
    retry_after: Duration,
    body: String,
}

impl Answer {
    pub(super) async fn read(response: Response<Incoming>) -> Self {
        let (head, mut incoming) = response.into_parts();
        let mut body = Vec::new();
        let reading = async {
            while body.len() <= MAX_BODY_BYTES
                && let Some(Ok(frame)) = incoming.frame().await
            {
                body.extend(frame.into_data().unwrap_or_default());
            }
        };
        _ = tokio::time::timeout(BODY_TIMEOUT, reading).await;
        let seconds = head.headers.get(header::RETRY_AFTER);
        let seconds = seconds.and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = Duration::from_secs(seconds.unwrap_or(0));
        Self { status: head.status, retry_after, body: String::from_utf8_lossy(&body).into() }
    }

    pub(super) fn judge<'a>(
        self,
        secrets: impl Iterator<Item = &'a str>,
    ) -> Result<Outcome, SinkError> {
        if self.status.is_success() {
            return Ok(Ok(()));
        }
        let fault = element(&self.body, "faultstring").or_else(|| element(&self.body, "Text"));
        let said = fault.unwrap_or(&self.body).to_owned();
        let said = secrets.fold(said, |said, secret| said.replace(secret, "<secret>"));
        let said = Vec::from_iter(said.split_whitespace()).join(" ");
        let reason =
            format!("HTTP {}{}{said}", self.status, if said.is_empty() { "" } else { ": " });
        let error = match self.status.as_u16() {
            300..400 => SinkError::new(format!("HTTP {}; redirects are not followed", self.status)),
            // These statuses concern the login or the moment, so every other result would get them
            // too.
            401 | 407 | 408 | 425 | 429 => SinkError::new(reason),
            400..500 => return Ok(Err(reason)),
            500 if self.blames_soap_client() => return Ok(Err(reason)),
            500 => SinkError::suspecting_parcel(reason),
            _ => SinkError::new(reason),
        };
        Err(SinkError { retry_after: self.retry_after, ..error })
    }

    /// SOAP 1.1 answers every fault with 500, and its fault code says whether the client is to
    /// blame.
    fn blames_soap_client(&self) -> bool {
        let code = element(&self.body, "faultcode").or_else(|| element(&self.body, "Value"));
        let class = code.and_then(|code| code.rsplit(':').next()?.split('.').next());
        matches!(class, Some("Client" | "Sender"))
    }
}

/// The text that begins the first XML element of that name, in any namespace.
fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    xml.split('<').skip(1).find_map(|piece| {
        let (tag, text) = piece.split_once('>')?;
        let own_name = tag.split_whitespace().next()?.rsplit(':').next()?;
        (own_name == name).then_some(text.trim())
    })
}
