//! Mail over SMTP.

use std::time::Duration;

use kanbridge_connectors::{Error, Result, SecretEnv};
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::transport::smtp;
use lettre::{AsyncSmtpTransport, AsyncTransport, Tokio1Executor};
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::Message;

const TIMEOUT: Duration = Duration::from_secs(30);

type Transport = AsyncSmtpTransport<Tokio1Executor>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    host: String,
    port: Option<u16>,
    #[serde(default)]
    security: Security,
    username: Option<String>,
    password_env: Option<SecretEnv>,
    from: Address,
    to: Vec<Address>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Security {
    #[default]
    Starttls,
    Tls,
    None,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
struct Address(Mailbox);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.trim().parse().map(Self).map_err(|_| r#"write a mail address, such as "team@example.com""#)
    }
}

impl Settings {
    fn transport(&self) -> Result<Transport> {
        let mut builder = match self.security {
            Security::Starttls => Transport::starttls_relay(&self.host).map_err(classify)?,
            Security::Tls => Transport::relay(&self.host).map_err(classify)?,
            Security::None => Transport::builder_dangerous(&self.host),
        };
        if let Some(port) = self.port {
            builder = builder.port(port);
        }
        match (&self.username, &self.password_env) {
            (Some(user), Some(password)) => {
                Ok(builder.credentials((user, password.load()?.expose_secret()).into()).build())
            }
            (None, None) => Ok(builder.build()),
            _ => Err(Error::board("`username` and `password_env` go together; set both, or neither")),
        }
    }

    pub async fn send(&self, message: &Message) -> Result<()> {
        let id = format!("<{}@{}>", message.id, self.from.0.email.domain());
        let mail =
            lettre::Message::builder().from(self.from.0.clone()).subject(message.headline()).message_id(Some(id));
        let mail = self.to.iter().fold(mail, |mail, to| mail.to(to.0.clone())).header(ContentType::TEXT_PLAIN);
        let mail = mail.body(message.body()).map_err(|error| Error::permanent(error.to_string()))?;
        in_time(self.transport()?.send(mail)).await
    }

    pub async fn check(&self) -> Result<()> {
        if self.to.is_empty() {
            return Err(Error::board("`to` is empty; give it an address"));
        }
        in_time(self.transport()?.test_connection()).await
    }
}

async fn in_time<T>(work: impl Future<Output = Result<T, smtp::Error>>) -> Result<()> {
    let outcome = tokio::time::timeout(TIMEOUT, work).await;
    outcome.map_err(|_| Error::passing("the mail server did not answer in time"))?.map(drop).map_err(classify)
}

fn classify(error: smtp::Error) -> Error {
    let message = format!("the mail server: {error}");
    if error.is_permanent() { Error::permanent(message) } else { Error::passing(message) }
}
