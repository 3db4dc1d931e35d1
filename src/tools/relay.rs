//! Connects a program that speaks MCP only over stdio to the server of its attempt.

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use kanbridge_connectors::http;
use rmcp::model::{CallToolRequestParams, CallToolResponse, Tool};
use rmcp::service::{RequestContext, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ErrorData, RoleClient, RoleServer, ServiceError, ServiceExt};

use super::Address;
use super::mcp_host::{self, Host};

/// Serves on stdio until that closes. The server's address and token are in the environment.
pub async fn relay() -> anyhow::Result<()> {
    let variable = |name: &str| std::env::var(name).with_context(|| format!("{name} is not set"));
    let config = StreamableHttpClientTransportConfig::with_uri(variable(Address::URL_VARIABLE)?)
        .auth_header(variable(Address::TOKEN_VARIABLE)?);
    // The address is plain HTTP on loopback, and a sandbox may hide the system's certificates.
    let client = http::client_builder().no_proxy().tls_certs_only([]).build()?;
    let server = ().serve(StreamableHttpClientTransport::with_client(client, config)).await?;
    mcp_host::serve_stdio(Arc::new(Relay { server })).await
}

struct Relay {
    server: RunningService<RoleClient, ()>,
}

#[async_trait]
impl Host for Relay {
    async fn tools(&self) -> Result<Vec<Tool>, ErrorData> {
        self.server.list_all_tools().await.map_err(unreachable_server)
    }

    async fn call(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let request = CallToolRequestParams::new(request.name).with_arguments(request.arguments.unwrap_or_default());
        Ok(self.server.call_tool(request).await.map_err(unreachable_server)?.into())
    }
}

fn unreachable_server(error: ServiceError) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}
