//! The channel through which tasks reach the driver.

use std::sync::Arc;

use futures_util::FutureExt;
use kanbridge_connectors::tasks;
use kanbridge_core::engine::{Engine, Event};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::Connections;
use super::backend::Upkeep;
use super::replica::Lease;

pub const CAPACITY: usize = 1024;

pub enum Message {
    /// An event is ignored if the lease under which it was sent has ended.
    Event(Event, Option<Lease>),
    Reloaded(Arc<Connections>),
    /// A function to run on the engine. The sender is signalled once everything decided by then has been stored.
    Visit(Box<dyn FnOnce(&mut Engine) + Send>, oneshot::Sender<()>),
    Upkeep(Upkeep),
}

#[derive(Clone)]
pub struct Inbox {
    sender: mpsc::Sender<Message>,
    lease: Option<Lease>,
    large_event_turn: Arc<Mutex<()>>,
}

impl Inbox {
    pub fn new() -> (Self, mpsc::Receiver<Message>) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self { sender, lease: None, large_event_turn: Arc::default() }, receiver)
    }

    pub fn under_lease(&self, lease: Option<Lease>) -> Self {
        Self { lease, ..self.clone() }
    }

    /// The message is dropped if the driver has stopped.
    pub async fn send(&self, message: Message) {
        let _ = self.sender.send(message).await;
    }

    /// The message is dropped if the inbox is full.
    pub fn try_send(&self, message: Message) {
        let _ = self.sender.try_send(message);
    }

    pub async fn event(&self, event: Event) {
        self.send(Message::Event(event, self.lease.clone())).await;
    }

    /// Large answers are stored one at a time, which bounds both a commit and the copies that are made for it.
    pub async fn large_event(&self, event: Event) {
        let _turn = self.large_event_turn.lock().await;
        self.event(event).await;
        self.all_stored().await;
    }

    /// Runs `work` on the engine, and waits until all that it decided is stored. Returns `None` if the driver stops or
    /// loses its boards first.
    pub async fn visit<T: Send + 'static>(&self, work: impl FnOnce(&mut Engine) -> T + Send + 'static) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        let (stored, was_stored) = oneshot::channel();
        let visit = move |engine: &mut Engine| {
            let _ = answer.send(work(engine));
        };
        self.send(Message::Visit(Box::new(visit), stored)).await;
        was_stored.await.ok()?;
        answered.await.ok()
    }

    /// Waits until all that the events so far have decided is stored. Returns false if the board was lost first.
    pub async fn all_stored(&self) -> bool {
        self.visit(|_| ()).await.is_some() && !self.lease.as_ref().is_some_and(Lease::has_ended)
    }

    /// Returns `None` if the board is lost before `work` is done.
    pub async fn while_owned<T>(&self, work: impl Future<Output = T> + Unpin) -> Option<T> {
        match self.lease.clone() {
            Some(lease) => lease.guard(work).await,
            None => Some(work.await),
        }
    }

    /// Runs `work` in the background, and sends the event that it returns.
    pub fn spawn(self, work: impl Future<Output = Event> + Send + 'static) {
        let work = work.boxed();
        tasks::spawn(async move {
            if let Some(event) = self.while_owned(work).await {
                self.event(event).await;
            }
        });
    }
}
