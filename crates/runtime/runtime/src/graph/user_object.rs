//! Objects of the program's that live as long as the graphs that use them.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use coxa_host::sync::{RankedLock, rank};

use super::Graph;
use crate::{Result, ensure, error};

pub struct UserObject {
    references: AtomicU64,
    destructor: RankedLock<rank::Leaf, Option<Box<dyn FnOnce() + Send>>>,
}

impl UserObject {
    pub fn new(references: u64, destructor: impl FnOnce() + Send + 'static) -> Arc<Self> {
        Arc::new(Self {
            references: references.into(),
            destructor: RankedLock::new(Some(Box::new(destructor))),
        })
    }

    pub fn retain(&self, count: u64) -> Result<()> {
        let retained = self.references.fetch_update(SeqCst, SeqCst, |now| (now > 0).then(|| now + count));
        retained.map(drop).map_err(|_| error!(InvalidValue, "the user object has been destroyed"))
    }

    /// The last release runs the destructor.
    pub fn release(&self, count: u64) -> Result<()> {
        let before = self.references.fetch_update(SeqCst, SeqCst, |now| now.checked_sub(count));
        let before = before
            .map_err(|now| error!(InvalidValue, "the user object has {now} references, not {count}"))?;
        let destructor = self.destructor.lock().take_if(|_| before == count);
        if let Some(destructor) = destructor {
            destructor();
        }
        Ok(())
    }
}

/// The references to one user object that a graph owns.
pub(super) struct UserReferences {
    object: Arc<UserObject>,
    count: u64,
}

impl Clone for UserReferences {
    fn clone(&self) -> Self {
        Self { object: self.object.clone(), count: self.object.retain(self.count).map_or(0, |()| self.count) }
    }
}

impl Drop for UserReferences {
    fn drop(&mut self) {
        // It fails only if the program has released references that were the graph's.
        let _ = self.object.release(self.count);
    }
}

impl Graph {
    /// Takes over `count` of the caller's references.
    pub fn retain_user_object(&self, object: &Arc<UserObject>, count: u64) {
        let user_references = &mut self.0.body.lock().user_references;
        match user_references.iter_mut().find(|owned| Arc::ptr_eq(&owned.object, object)) {
            Some(owned) => owned.count += count,
            None => user_references.push(UserReferences { object: object.clone(), count }),
        }
    }

    pub fn release_user_object(&self, object: &Arc<UserObject>, count: u64) -> Result<()> {
        let mut body = self.0.body.lock();
        let owned = body.user_references.iter_mut().find(|owned| Arc::ptr_eq(&owned.object, object));
        let held = owned.as_ref().map_or(0, |owned| owned.count);
        ensure!(
            count <= held,
            InvalidValue,
            "the graph has {held} references to the user object, not {count}"
        );
        if let Some(owned) = owned {
            owned.count -= count;
        }
        drop(body);
        object.release(count)
    }
}
