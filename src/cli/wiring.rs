//! Gives the daemon what it needs from the API, which it may not depend on.

use async_trait::async_trait;
use kanbridge_connectors::tasks;
use kanbridge_core::engine::{Charge, Receipt};
use kanbridge_core::model::ids::BoardName;
use tokio::task::JoinSet;

use super::print::print;
use super::{live_lines, setup_output};
use crate::api::{self, client::Client};
use crate::config::Server;
use crate::daemon::meter::Ledger;
use crate::daemon::{ApiEndpoint, ApiServer, Operations};
use crate::logging;
use crate::setup::Source;

pub fn show_link(link: String) {
    let _ = print(setup_output::dashboard_link(&link));
}

pub struct HttpApi;

#[async_trait]
impl ApiServer for HttpApi {
    async fn listen(
        &self,
        config: &Server,
        operations: Operations,
        services: &mut JoinSet<()>,
    ) -> anyhow::Result<ApiEndpoint> {
        if logging::is_on_terminal() {
            services.spawn(tasks::task(live_lines::show_running_cards(operations.clone())));
        }
        let access = api::listen(config, operations, services).await?;
        Ok(ApiEndpoint {
            address: api::reachable(access.address),
            signer: access.signer.clone(),
            sign_in_link: access.sign_in_link(),
        })
    }
}

/// Connects anew for each charge, so that the state folder is free for a daemon while the agent works.
pub struct ApiLedger(pub Source);

#[async_trait]
impl Ledger for ApiLedger {
    async fn charge(&self, board: &BoardName, charge: &Charge) -> anyhow::Result<Receipt> {
        Client::connect(&self.0).await?.post(&["boards", board.as_str(), "spending"], charge, None).await
    }
}
