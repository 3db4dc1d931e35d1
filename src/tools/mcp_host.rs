//! The one MCP server, on stdio or over HTTP. A [`Host`] says what its tools are.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use rmcp::handler::server::common::reject_cursor;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
    ProtocolVersion, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

/// What programs call the server. Most put it in front of each tool's name.
pub const SERVER_NAME: &str = "kanbridge";
pub const PATH: &str = "/mcp";

#[async_trait]
pub trait Host: Send + Sync + 'static {
    /// What the model is told about the server as a whole.
    fn instructions(&self) -> Option<&'static str> {
        None
    }

    async fn tools(&self) -> Result<Vec<Tool>, ErrorData>;

    async fn call(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData>;
}

pub async fn serve_stdio(host: Arc<dyn Host>) -> anyhow::Result<()> {
    Server(host).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

/// It keeps no sessions, so clients survive a restart.
pub fn router(host: Arc<dyn Host>, config: StreamableHttpServerConfig) -> Router {
    let config = config.with_legacy_session_mode(false).with_json_response(true);
    let sessions = Arc::new(NeverSessionManager::default());
    Router::new().route_service(PATH, StreamableHttpService::new(move || Ok(Server(host.clone())), sessions, config))
}

struct Server(Arc<dyn Host>);

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(SERVER_NAME, env!("CARGO_PKG_VERSION")));
        info.instructions = self.0.instructions().map(str::to_owned);
        info
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        reject_cursor(request.as_ref())?;
        let mut list = ListToolsResult::with_all_items(self.0.tools().await?);
        // From this version on, a list must say how it may be cached.
        if context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28) {
            list.ttl_ms = Some(0);
            list.cache_scope = Some(CacheScope::Private);
        }
        Ok(list)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.0.call(request, context).await
    }
}
