//! Brings the schema `kanbridge` up to date. A migration that has been released is never edited: add one.

use deadpool_postgres::{Client, GenericClient};

use super::super::{Error, FORMAT, Result};

const MIGRATIONS: &[&str] = &[include_str!("migrations/1.sql")];

/// How many migrations the database has had. It changes nothing.
pub async fn version(client: &impl GenericClient) -> Result<usize> {
    let facts = "SELECT current_setting('server_encoding'), to_regclass('kanbridge.version') IS NOT NULL";
    let facts = client.query_one(facts, &[]).await?;
    let encoding: &str = facts.try_get(0)?;
    if !["UTF8", "SQL_ASCII"].contains(&encoding) {
        return Err(Error::Database(format!("its encoding is {encoding}; create one with `ENCODING 'UTF8'`")));
    }
    if !facts.try_get::<_, bool>(1)? {
        let allowed = "SELECT coalesce(
            has_schema_privilege(to_regnamespace('kanbridge'), 'CREATE'), has_database_privilege(current_database(), 'CREATE')
        )";
        let refusal =
            "this user may not make the tables; make it the owner of the database, or of a schema `kanbridge`";
        return if client.query_one(allowed, &[]).await?.try_get(0)? {
            Ok(0)
        } else {
            Err(Error::Database(refusal.into()))
        };
    }
    let row = client.query_one("SELECT migrations, format FROM kanbridge.version", &[]).await?;
    match (row.try_get::<_, i32>(0)?.unsigned_abs() as usize, row.try_get::<_, i32>(1)?.unsigned_abs()) {
        (_, format) if format > FORMAT => Err(Error::TooNew(format)),
        (applied, _) if applied > MIGRATIONS.len() => Err(Error::Database(format!(
            "its schema has version {applied}, and this kanbridge knows up to {}; upgrade kanbridge",
            MIGRATIONS.len()
        ))),
        (applied, _) => Ok(applied),
    }
}

/// All or nothing, and safe while other replicas start too.
pub async fn apply(client: &mut Client) -> Result<()> {
    if version(client).await? == MIGRATIONS.len() {
        return Ok(());
    }
    // Taken outside the transaction, which would not see the tables that the lock's last holder made.
    client.batch_execute("SELECT pg_advisory_lock(hashtext('kanbridge.version'))").await?;
    let transaction = client.transaction().await?;
    let applied = version(&transaction).await?;
    if applied == 0 {
        // Even `IF NOT EXISTS` would take the right to create one.
        if transaction.query_opt("SELECT FROM pg_namespace WHERE nspname = 'kanbridge'", &[]).await?.is_none() {
            transaction.batch_execute("CREATE SCHEMA kanbridge").await?;
        }
        let table = "CREATE TABLE kanbridge.version AS SELECT 0 AS migrations, 0 AS format";
        transaction.batch_execute(table).await?;
    }
    for migration in &MIGRATIONS[applied..] {
        transaction.batch_execute(migration).await?;
    }
    let now = format!("UPDATE kanbridge.version SET migrations = {}, format = {FORMAT}", MIGRATIONS.len());
    transaction.batch_execute(&now).await?;
    transaction.commit().await?;
    Ok(client.batch_execute("SELECT pg_advisory_unlock_all()").await?)
}
