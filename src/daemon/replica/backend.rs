//! The backend of a replica: it commits under leases, and takes and releases boards as replicas come and go.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use kanbridge_connectors::tasks;
use kanbridge_core::engine::{Action, Engine, Event, Snapshot, StoreChange};
use kanbridge_core::model::ids::BoardName;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::handover::ReplicaHandover;
use super::heartbeat::{self, Renewal};
use super::{Lease, Ownership, Replicas, new_id, placement, updates};
use crate::daemon::backend::{Backend, Handover, Upkeep};
use crate::daemon::events::{Events, Update};
use crate::daemon::inbox::{Inbox, Message};
use crate::daemon::{Connections, StateDir};
use crate::store::postgres::{Member, Notification, Session};
use crate::store::{Error, Postgres, Result};

const CHECK_OWNERSHIP_EVERY: Duration = Duration::from_secs(1);
const MOST_NAMES_LOGGED: usize = 10;

/// What stays the same when a replica is removed and joins again.
#[derive(Clone)]
pub struct Identity {
    pub name: String,
    pub replicas: Replicas,
    pub state_dir: StateDir,
    pub inbox: Inbox,
    pub events: Events,
}

/// It ends, with all of its leases, when the other replicas remove this one.
struct Membership {
    session: Session,
    renewal: watch::Receiver<Renewal>,
    heartbeat: JoinSet<()>,
}

pub struct Replica {
    identity: Identity,
    membership: Membership,
    /// Dropping a sender ends the [`Lease`] of its board.
    leases: BTreeMap<BoardName, watch::Sender<()>>,
    /// The stored hints that the engine has received. The next commit removes them.
    hints_taken: Vec<i64>,
    next_ownership_check: Instant,
    has_new_hints: bool,
    has_settled: bool,
    unserved_boards: Vec<String>,
}

/// Which boards this replica is able to work on.
#[derive(Default)]
struct Abilities {
    /// The boards whose file or token is here. Those that share an account form one group.
    offers: Vec<Vec<BoardName>>,
    /// The other boards, each with what is missing.
    unavailable: Vec<(BoardName, kanbridge_connectors::Error)>,
}

impl Identity {
    async fn join(&self) -> Result<Membership> {
        let id = new_id();
        let renewal = watch::Sender::new(Renewal::first());
        let (state_dir, saved_id) = (self.state_dir.clone(), id.clone());
        blocking(move || state_dir.save_replica_id(&saved_id)).await?;
        let session = self.replicas.database.join(id.clone(), Some(&self.name)).await?;
        self.replicas.ownership.send_replace(Ownership { id: Some(id.clone()), boards: BTreeSet::new() });
        let mut membership = Membership { session, renewal: renewal.subscribe(), heartbeat: JoinSet::new() };
        let identity = self.clone();
        let on_notification = move |notification: Notification<'_>| identity.handle(notification);
        membership.heartbeat.spawn(tasks::task(heartbeat::run(
            self.replicas.database.clone(),
            id,
            renewal,
            on_notification,
        )));
        Ok(membership)
    }

    /// If a full inbox drops a message, the next ownership check makes up for it.
    fn handle(&self, notification: Notification<'_>) {
        let replicas = &self.replicas;
        match notification {
            Notification::ClusterChanged => self.inbox.try_send(Message::Upkeep(Upkeep::Ownership)),
            Notification::Hints(board) if replicas.owns(&board) => self.inbox.try_send(Message::Upkeep(Upkeep::Hints)),
            Notification::Request(id) if replicas.own_id().as_ref() == Some(&id) => {
                replicas.request_arrived.notify_one();
            }
            Notification::Update(json) => updates::receive(json, replicas, &self.events),
            Notification::Hints(_) | Notification::Request(_) => {}
        }
    }
}

impl Replica {
    /// Also returns the state for an engine that has no boards yet.
    pub async fn join(identity: Identity) -> anyhow::Result<(Self, Snapshot)> {
        let mut membership = identity.join().await?;
        let snapshot = membership.session.load(&[]).await?;
        let replica = Self {
            identity,
            membership,
            leases: BTreeMap::new(),
            hints_taken: Vec::new(),
            next_ownership_check: Instant::now(),
            has_new_hints: false,
            has_settled: false,
            unserved_boards: Vec::new(),
        };
        Ok((replica, snapshot))
    }

    fn database(&self) -> &Postgres {
        &self.identity.replicas.database
    }

    fn boards(&self) -> Vec<BoardName> {
        self.leases.keys().cloned().collect()
    }

    /// Gives the engine the webhooks that any replica has stored for our boards.
    async fn take_hints(&mut self, engine: &mut Engine) -> Result<()> {
        self.has_new_hints = false;
        for hint in self.database().hints(&self.boards()).await? {
            self.hints_taken.push(hint.number);
            let event = match hint.card {
                Some(card) => Event::Hinted(hint.board, vec![card]),
                None => Event::PollRequested(hint.board),
            };
            engine.handle(event, Timestamp::now());
        }
        Ok(())
    }

    async fn check_ownership(&mut self, engine: &mut Engine, connections: Arc<Connections>) -> Result<()> {
        self.next_ownership_check = Instant::now() + CHECK_OWNERSHIP_EVERY;
        self.has_settled = false;
        self.has_new_hints = false;
        if self.membership.heartbeat.is_empty() {
            self.database().remove(&self.membership.session.id).await?;
            self.membership = self.identity.join().await?;
        }
        let to_examine = connections.clone();
        let Abilities { mut offers, unavailable } = blocking(move || abilities(&to_examine)).await?;
        if engine.view().is_draining() {
            offers.clear();
        }
        let members = self.members(&offers).await?;
        self.move_boards(&members, engine, &connections).await?;
        let own = self.boards();
        engine.learn(self.membership.session.shared_state(&own).await?);

        let responsive = members.iter().filter(|member| member.is_responsive());
        let served: BTreeSet<_> = responsive.flat_map(|member| &member.boards).collect();
        self.has_settled = offers.iter().flatten().all(|board| served.contains(board));
        let unserved = unavailable.iter().filter(|(name, _)| !served.contains(name));
        self.unserved_boards = unserved.map(|(name, error)| format!("board {name}: {error}")).collect();
        Ok(())
    }

    /// Lists all replicas, after bringing our own entry up to date.
    async fn members(&self, offers: &[Vec<BoardName>]) -> Result<Vec<Member>> {
        let session = &self.membership.session;
        let mut members = self.database().members().await?;
        if members.iter().any(Member::has_lapsed) && self.membership.renewal.borrow().may_remove_others() {
            self.database().remove_lapsed().await?;
            members = self.database().members().await?;
        }
        let own = members.iter_mut().find(|member| member.id == session.id).ok_or(Error::NotTheOwner)?;
        // A lost reply can leave us with leases that we do not know of.
        let unknown: Vec<_> = own.boards.extract_if(.., |board| !self.leases.contains_key(board)).collect();
        if own.boards.len() < self.leases.len() {
            return Err(Error::NotTheOwner);
        }
        if !unknown.is_empty() {
            session.release(&unknown).await?;
        }
        if own.offers != offers {
            session.offer(offers).await?;
            own.offers = offers.to_vec();
        }
        Ok(members)
    }

    async fn move_boards(&mut self, members: &[Member], engine: &mut Engine, connections: &Connections) -> Result<()> {
        let busy = engine.view().busy_boards();
        let placement::Moves { take, mut give } = placement::moves(&self.membership.session.id, members, &busy);
        let is_removed = |board: &&BoardName| !connections.boards.contains_key(*board) && !busy.contains(*board);
        give.extend(self.leases.keys().filter(is_removed).cloned());
        give.sort();
        give.dedup();
        if !give.is_empty() {
            self.give_up(give.iter().cloned().collect(), engine);
            self.membership.session.release(&give).await?;
            tracing::info!("handed over {}", listed(&give));
        }
        if !take.is_empty() {
            self.adopt(&take, engine, connections).await?;
        }
        Ok(())
    }

    async fn adopt(&mut self, wanted: &[BoardName], engine: &mut Engine, connections: &Connections) -> Result<()> {
        let taken = self.membership.session.take(wanted).await?;
        if taken.is_empty() {
            return Ok(());
        }
        let snapshot = self.database().load_boards(Some(&taken)).await?;
        // The engine must not count their spending twice, even if the database becomes unreachable now.
        let own = [self.boards(), taken.clone()].concat();
        engine.learn(self.membership.session.shared_state(&own).await?);
        engine.adopt(snapshot, &connections.settings_for(|board| taken.contains(board)), Timestamp::now());
        self.leases.extend(taken.iter().map(|board| (board.clone(), watch::Sender::new(()))));
        self.publish_ownership();
        tracing::info!("took over {}", listed(&taken));
        Ok(())
    }

    fn give_up(&mut self, boards: BTreeSet<BoardName>, engine: &mut Engine) {
        engine.give_up(&boards);
        self.leases.retain(|board, _| !boards.contains(board));
        self.publish_ownership();
    }

    fn publish_ownership(&self) {
        let boards = self.leases.keys().cloned().collect();
        self.identity.replicas.ownership.send_modify(|ownership| ownership.boards = boards);
        self.identity.events.publish(|| Update::All);
    }
}

#[async_trait]
impl Backend for Replica {
    async fn commit(&mut self, changes: &[StoreChange], engine: &mut Engine) -> Result<()> {
        let own = self.boards();
        if let Some(shared) = self.membership.session.commit(changes, &own, &self.hints_taken).await? {
            engine.learn(shared);
        }
        self.hints_taken.clear();
        Ok(())
    }

    fn take_back(&self, engine: &mut Engine, actions: &mut Vec<Action>) -> bool {
        engine.take_back(actions)
    }

    fn needs_commit(&self) -> bool {
        !self.hints_taken.is_empty()
    }

    fn longest_retry_delay(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn slow_after(&self) -> Option<Duration> {
        Some(Duration::from_secs(5))
    }

    fn owns(&self, board: &BoardName) -> bool {
        self.leases.contains_key(board)
    }

    fn lease(&self, board: &BoardName) -> Option<Lease> {
        Some(Lease::new(self.leases.get(board)?.subscribe(), self.membership.renewal.clone()))
    }

    fn handover(&self) -> Arc<dyn Handover> {
        Arc::new(ReplicaHandover::new(&self.identity.state_dir, self.database().clone()))
    }

    fn request_upkeep(&mut self, upkeep: Upkeep) {
        match upkeep {
            Upkeep::Ownership => self.next_ownership_check = Instant::now(),
            Upkeep::Hints => self.has_new_hints = true,
        }
    }

    fn due_upkeep(&self) -> Option<Upkeep> {
        if self.next_ownership_check <= Instant::now() {
            Some(Upkeep::Ownership)
        } else if self.has_new_hints {
            Some(Upkeep::Hints)
        } else {
            None
        }
    }

    fn next_upkeep(&self) -> Option<Instant> {
        Some(self.next_ownership_check)
    }

    async fn do_upkeep(&mut self, upkeep: Upkeep, engine: &mut Engine, connections: Arc<Connections>) -> Result<()> {
        if matches!(upkeep, Upkeep::Ownership) {
            self.check_ownership(engine, connections).await?;
        }
        self.take_hints(engine).await
    }

    /// The next ownership check joins the replicas again.
    fn lose_boards(&mut self, engine: &mut Engine) {
        if !self.leases.is_empty() {
            tracing::warn!("lost the lease on {}, so the work here on them stops", listed(&self.boards()));
        }
        self.give_up(self.leases.keys().cloned().collect(), engine);
        self.membership.heartbeat = JoinSet::new();
        self.hints_taken.clear();
        self.next_ownership_check = Instant::now();
    }

    fn has_settled(&self) -> bool {
        self.has_settled
    }

    fn unserved_boards(&self) -> Vec<String> {
        self.unserved_boards.clone()
    }

    /// Hands over every board at once.
    async fn close(mut self: Box<Self>) {
        self.leases.clear();
        if let Err(error) = self.database().remove(&self.membership.session.id).await {
            tracing::warn!("the boards cannot be handed over, so the others must wait out the lease: {error}");
        }
    }
}

/// Keeps file work off the driver's task.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tasks::spawn_blocking(work).await.map_err(|error| Error::Io(error.into()))
}

/// It looks for each board's file, so it may block.
fn abilities(connections: &Connections) -> Abilities {
    let mut abilities = Abilities::default();
    let mut accounts = BTreeMap::<String, Vec<BoardName>>::new();
    for (name, board) in &connections.boards {
        match board.account() {
            Ok(Some(account)) => accounts.entry(account).or_default().push(name.clone()),
            Ok(None) => abilities.offers.push(vec![name.clone()]),
            Err(error) => abilities.unavailable.push((name.clone(), error)),
        }
    }
    abilities.offers.extend(accounts.into_values());
    abilities.offers.sort();
    abilities
}

fn listed(boards: &[BoardName]) -> String {
    let names: Vec<_> = boards.iter().take(MOST_NAMES_LOGGED).map(BoardName::as_str).collect();
    match boards.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}
