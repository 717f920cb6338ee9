//! Which contexts have peer access to the memory of which others.

use parking_lot::Mutex;
use simcore::memory::{Memory, Owner};

use super::context::{self, Active, Context};
use crate::error::{Error, Result, require};
use crate::handle::Handle;

static LINKS: Mutex<Vec<Link>> = Mutex::new(Vec::new());

/// A grant by which one context may use the memory of another.
#[derive(Clone, Copy, PartialEq)]
struct Link {
    user: Owner,
    peer: Owner,
}

fn link_to(peer: Handle<Context>) -> Result<(Link, &'static Memory)> {
    let (user, peer) = (context::current()?, peer.get()?);
    let handle = if peer.kind == context::Kind::Green { peer.activate()?.handle } else { peer.handle };
    let peer = Owner { device: peer.device as u32, context: handle.bits() };
    Ok((Link { user: user.owner(), peer }, &user.driver.memory))
}

/// Tells whether there were any such links.
fn unlink(memory: &Memory, is_removed: impl Fn(&Link) -> bool) -> bool {
    let mut links = LINKS.lock();
    let removed: Vec<Link> = links.extract_if(.., |link| is_removed(link)).collect();
    for Link { user, peer } in &removed {
        let remains = links.iter().any(|other| other.user.device == user.device && other.peer == *peer);
        memory.set_peer_access(user.device, peer.context, remains);
    }
    !removed.is_empty()
}

pub fn unlink_all(context: &Active) {
    unlink(&context.driver.memory, |link| [link.user, link.peer].contains(&context.owner()));
}

/// The contexts that may use the memory of `owner`.
pub fn users_of(owner: &Active) -> Vec<Handle<Context>> {
    let links = LINKS.lock();
    links
        .iter()
        .filter(|link| link.peer == owner.owner())
        .map(|link| Handle::from_bits(link.user.context))
        .collect()
}

pub fn reaches_device(user: &Active, device: i32) -> bool {
    LINKS.lock().iter().any(|link| link.user == user.owner() && link.peer.device == device as u32)
}

pub fn enable(peer: Handle<Context>, flags: u32) -> Result {
    let (link, memory) = link_to(peer)?;
    require(flags == 0)?;
    let mut links = LINKS.lock();
    if link.user == link.peer {
        return Err(Error::INVALID_CONTEXT);
    } else if link.user.device == link.peer.device {
        return Err(Error::PEER_ACCESS_UNSUPPORTED);
    } else if links.contains(&link) {
        return Err(Error::PEER_ACCESS_ALREADY_ENABLED);
    }
    links.push(link);
    memory.set_peer_access(link.user.device, link.peer.context, true);
    Ok(())
}

pub fn disable(peer: Handle<Context>) -> Result {
    let (link, memory) = link_to(peer)?;
    // Kernels that were launched with access keep it.
    if LINKS.lock().contains(&link) {
        context::current()?.drain()?;
    }
    if unlink(memory, |other| *other == link) { Ok(()) } else { Err(Error::PEER_ACCESS_NOT_ENABLED) }
}
