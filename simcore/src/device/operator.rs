//! Gives device memory to a framework's operator that runs on the host, in the order of a stream.

use std::sync::Arc;

use check::Ending;
use launch::StreamKind;
use memory::Memory;

use super::queue::Work;
use super::{Buffer, Place, Shape, Stream, StreamError};

/// A strided array in device memory. None of its sizes is 0.
pub struct Tensor {
    pub address: u64,
    pub element_bytes: u64,
    /// The size of each axis, and its stride in bytes.
    pub axes: Vec<[u64; 2]>,
}

impl Tensor {
    /// Returns all the bytes from its first element to its last, if they are in one allocation.
    pub fn span(&self, memory: &Memory) -> Option<Buffer> {
        let extend = |bytes: u64, &[size, stride]: &[u64; 2]| {
            size.checked_sub(1)?.checked_mul(stride)?.checked_add(bytes)
        };
        let bytes = self.axes.iter().try_fold(self.element_bytes, extend)?;
        Buffer::allocated(memory, Place::linear(self.address), Shape::new(bytes, 1, 1)?).ok()
    }

    /// Returns boxes that hold exactly its elements.
    fn boxes(&self) -> Vec<(Place, Shape)> {
        let mut axes: Vec<_> =
            self.axes.iter().copied().filter(|&[size, stride]| size > 1 && stride > 0).collect();
        axes.sort_unstable_by_key(|&[_, stride]| stride);
        let mut merged = vec![[self.element_bytes, 1]];
        for [size, stride] in axes {
            match merged.last_mut() {
                Some([inner, step]) if *inner * *step == stride => *inner *= size,
                _ => merged.push([size, stride]),
            }
        }
        let [[width, _], [height, row_pitch], [depth, slice_pitch]] =
            std::array::from_fn(|axis| merged.get(axis).copied().unwrap_or([1, 0]));
        let starts = merged.iter().skip(3).fold(vec![self.address], |starts, &[size, stride]| {
            starts.iter().flat_map(|start| (0..size).map(move |index| start + index * stride)).collect()
        });
        let shape = Shape::new(width, height, depth);
        starts
            .into_iter()
            .filter_map(|address| Some((Place { address, row_pitch, slice_pitch }, shape?)))
            .collect()
    }

    pub fn buffers(&self, memory: &Memory) -> Vec<Buffer> {
        self.boxes()
            .into_iter()
            .filter_map(|(place, shape)| Buffer::allocated(memory, place, shape).ok())
            .collect()
    }
}

impl Stream {
    /// Waits until an operator may run, and checks its accesses. To the checks, the operator is work in this stream, and the host has
    /// waited for nothing.
    pub fn admit_operator(
        self: &Arc<Self>,
        reads: &[&Tensor],
        writes: &[&Tensor],
    ) -> Result<(), StreamError> {
        if self.kind == StreamKind::Blocking {
            // Only queued work waits for the legacy stream.
            self.submit(Work::Mark(None), None)?;
        }
        self.context.scheduler.wait_all(&self.outstanding(), None);
        self.context.check()?;
        if let Some(checker) = self.checker() {
            let memory = &self.context.resources.memory;
            let [reads, writes] = [reads, writes]
                .map(|tensors| Vec::from_iter(tensors.iter().flat_map(|tensor| tensor.buffers(memory))));
            checker.plan_transfer(self.info(), None, Ending::InStream).run_operator(memory, &reads, &writes);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn boxes_hold_each_element_and_nothing_else() {
        let layouts: [&[[u64; 2]]; 6] = [
            &[],
            &[[3, 20], [5, 4]],
            &[[5, 4], [3, 40]],
            &[[7, 0], [3, 8]],
            &[[3, 4], [3, 4]],
            &[[2, 8], [2, 32], [3, 128], [2, 512], [2, 2048]],
        ];
        for axes in layouts {
            let elements = axes.iter().fold(vec![1000], |all, &[size, stride]| {
                Vec::from_iter(
                    all.iter().flat_map(|start| (0..size).map(move |index| start + index * stride)),
                )
            });
            let mut found = BTreeSet::new();
            for (place, shape) in (Tensor { address: 1000, element_bytes: 4, axes: axes.into() }).boxes() {
                let [width, height, depth] = shape.sides();
                for row in 0..height * depth {
                    let start =
                        place.address + row % height * place.row_pitch + row / height * place.slice_pitch;
                    found.extend(start..start + width);
                }
            }
            assert_eq!(found, elements.into_iter().flat_map(|start| start..start + 4).collect(), "{axes:?}");
        }
    }
}
