//! Keeps a launch's memory from before and after it: all that its arguments and its module's variables lead to, and
//! whatever else it turns out to use.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use memory::{AccessibleRange, Kind, Region, is_device_address};
use trace::Writer;
use trace::event::{self, Data};

use crate::{KernelFacts, LaunchState};

struct Buffer {
    /// The region that the buffer starts in. The buffer goes on through the mappings that adjoin it.
    region: Arc<Region>,
    addresses: Range<u64>,
    before: Data,
}

#[derive(Default)]
pub struct Capture {
    /// The buffers are keyed by their start addresses.
    buffers: BTreeMap<u64, Buffer>,
    /// A region with a higher id is the launch's own, from the device's heap.
    last_region: u64,
    /// The address of the grid's barrier, which is not captured, since it belongs to the launch.
    workspace: u64,
}

/// Writes a range of memory to the trace, and passes each piece to `inspect`.
fn store(
    writer: &Writer,
    region: &Arc<Region>,
    addresses: &Range<u64>,
    mut inspect: impl FnMut(&[u8]),
) -> Data {
    writer.data(addresses.end - addresses.start, |offset, piece| {
        let pin = Arc::clone(region).pin();
        // SAFETY: the range came with the region from `Memory::accessible_range`, so the region holds its backing.
        unsafe { pin.backing_of(addresses.start + offset).copy_to(piece.as_mut_ptr(), piece.len()) };
        inspect(piece);
    })
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))
}

impl Capture {
    pub fn start(&mut self, writer: &Writer, state: LaunchState<'_>, kernel: &KernelFacts) {
        (self.last_region, self.workspace) = (state.memory.last_id(), state.workspace);
        let variables = (kernel.variables)().into_iter().map(|(_, address)| address);
        for address in words(&state.launch.params).chain(variables) {
            state
                .memory
                .accessible_range(address, state.device)
                .inspect(|range| self.add(writer, state, range));
        }
    }

    /// Adds memory that has not been written yet, and all that it seems to point to.
    pub fn add(&mut self, writer: &Writer, state: LaunchState<'_>, first: &AccessibleRange) {
        let mut found = Vec::new();
        self.claim(first, &mut found);
        while let Some(start) = found.pop() {
            let (region, addresses) =
                (Arc::clone(&self.buffers[&start].region), self.buffers[&start].addresses.clone());
            let mut last = 0..0;
            let before = store(writer, &region, &addresses, |piece| {
                for word in words(piece).filter(|&word| is_device_address(word)) {
                    if !last.contains(&word)
                        && let Some(range) = state.memory.accessible_range(word, state.device)
                    {
                        self.claim(&range, &mut found);
                        last = range.addresses;
                    }
                }
            });
            self.buffers.entry(start).and_modify(|buffer| buffer.before = before);
        }
    }

    fn claim(&mut self, AccessibleRange { region, addresses, .. }: &AccessibleRange, found: &mut Vec<u64>) {
        let is_own = region.id() > self.last_region || region.start() == self.workspace;
        if !is_own && !self.buffers.contains_key(&addresses.start) {
            let end =
                if region.kind() == Kind::Mapped { addresses.end } else { region.start() + region.size() };
            let (region, addresses) = (Arc::clone(region), addresses.start..end);
            found.push(addresses.start);
            self.buffers.insert(addresses.start, Buffer { region, addresses, before: Data::default() });
        }
    }

    pub fn finish(
        self,
        writer: &Writer,
        state: LaunchState<'_>,
        kernel: &KernelFacts,
        has_children: bool,
    ) -> event::Capture {
        let LaunchState { info, machine, .. } = state;
        let mut names: BTreeMap<_, _> =
            (kernel.variables)().into_iter().map(|(name, at)| (at, name)).collect();
        let buffers = self.buffers.into_values().map(|Buffer { region, addresses, before }| event::Buffer {
            address: addresses.start,
            memory: crate::memory_kind(region.kind()),
            variable: names.remove(&addresses.start),
            before,
            after: store(writer, &region, &addresses, |_| {}),
        });
        let obstacle = match () {
            () if kernel.uses_textures => Some("it uses textures or surfaces, which are not captured"),
            () if has_children => Some("it queued more work, whose results are not captured with it"),
            () => None,
        };
        event::Capture {
            task: 0,
            parameters: state.launch.params.clone(),
            stack_bytes: machine.stack_bytes.into(),
            heap_bytes: machine.heap_bytes,
            code_address: kernel.code_address,
            counts_clusters: info.cluster.counts_grid,
            buffers: buffers.collect(),
            obstacle: obstacle.map(Into::into),
        }
    }
}
