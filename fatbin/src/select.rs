//! Chooses the PTX that stands for what a real GPU would run.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::cubin::Cubin;
use crate::{Arch, Entry, EntryKind, Error, Fatbin, MAX_ENTRY_BYTES, Missing, Variant};

/// What all the entries of a module may hold once decompressed, since a small file can have many at the limit for one.
const MAX_MODULE_BYTES: u64 = 16 << 30;

/// What one load call gets.
#[derive(Clone, Debug)]
pub struct Module<'a> {
    /// The module's own fatbin. After a device link, it has the linked cubins and usually no PTX.
    pub main: Fatbin<'a>,
    /// The translation units of a device link, whose PTX is still to be linked.
    pub units: Vec<Fatbin<'a>>,
}

/// The rule for using PTX that the GPU's own driver would refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NewerPtx {
    /// It is used only beside a cubin that the GPU would run, and only if it is of the GPU's own family. Host code
    /// chooses kernels by the GPU, and those that it chooses may be empty or different in the PTX of another family.
    OfSameFamily,
    /// It is used beside a cubin that the GPU would run, whatever its family. This suits code that chooses kernels by
    /// the version of their PTX.
    BesideCubin,
    /// It is always used. This suits a library that is known to work so.
    Always,
}

/// The PTX of one translation unit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ptx {
    pub text: String,
    pub arch: Arch,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A PTX entry of a fatbin.
    Entry,
    /// The copy that `-lineinfo` or `-G` left in a cubin that the GPU would run.
    Cubin,
    /// The copy that `-lineinfo` or `-G` left in a cubin for another GPU. A real driver does not look there, and would
    /// refuse the module.
    CubinForOtherGpu,
}

impl<'a> Module<'a> {
    pub fn single(fatbin: Fatbin<'a>) -> Self {
        Self::linked(fatbin, Vec::new())
    }

    /// The module of a version 2 [`crate::Wrapper`].
    pub fn linked(main: Fatbin<'a>, units: Vec<Fatbin<'a>>) -> Self {
        Self { main, units }
    }

    /// The entries of all the module's fatbins.
    pub fn entries(&self) -> impl Iterator<Item = &Entry<'a>> {
        self.units.iter().chain([&self.main]).flat_map(|fatbin| &fatbin.entries)
    }

    /// The PTX to load on a GPU of compute capability `gpu` (such as 120): one text for each translation unit.
    ///
    /// A module that defines nothing gives none, and neither does NVIDIA's device runtime library, whose functions
    /// the simulator has to provide.
    pub fn select(&self, gpu: u32, newer: NewerPtx) -> Result<Vec<Ptx>, Error> {
        // An entry that is over its own limit is refused only if it is needed.
        let total: u64 = self.entries().map(|entry| entry.size.min(MAX_ENTRY_BYTES as u64)).sum();
        if total > MAX_MODULE_BYTES {
            return Err(Error::malformed(format!(
                "the module's entries have {total} bytes, and the limit is {MAX_MODULE_BYTES}"
            )));
        }
        // Units built with `-dlto` have no cubins of their own, so the linked one speaks for them.
        let beside =
            |fatbin| (newer == NewerPtx::Always || cubin_for(fatbin, gpu).is_some()).then_some(newer);
        let newer_ptx = beside(&self.main);
        if self.units.is_empty() {
            return select(&self.main, gpu, newer_ptx);
        }
        let mut texts = Vec::new();
        for unit in self.units.iter().filter(|unit| !is_device_runtime(unit)) {
            match select(unit, gpu, newer_ptx.or(beside(unit))) {
                Ok(found) => texts.extend(found),
                Err(error) => return self.select_linked(gpu, newer_ptx, error),
            }
        }
        Ok(texts)
    }

    /// The machine code that a real GPU would run, in place of compiling any PTX.
    pub fn cubin_for(&self, gpu: u32) -> Option<&Entry<'a>> {
        cubin_for(&self.main, gpu)
    }

    /// What to say of the kernels that a cubin has and `has_ptx` denies. Linking cubins keeps the PTX of only those
    /// that had it.
    pub fn kernels_without_ptx(&self, gpu: u32, has_ptx: impl Fn(&str) -> bool) -> Missing {
        let cubins = Vec::from_iter(self.main.architectures(EntryKind::Cubin));
        let kernels = kernels(&self.main).into_iter().filter(|name| !has_ptx(name)).collect();
        Missing { gpu, ptx: Vec::new(), cubins, has_lto_ir: false, kernels }
    }

    /// Looks for PTX in the result of a link, when one of its units has none. If that fails too, the error gets the
    /// names of all the kernels.
    fn select_linked(
        &self,
        gpu: u32,
        newer_ptx: Option<NewerPtx>,
        mut error: Error,
    ) -> Result<Vec<Ptx>, Error> {
        let (Error::NoPtx(missing) | Error::WrongGpu(missing)) = &mut error else { return Err(error) };
        let kernels = kernels(&self.main);
        if let Ok(texts) = select(&self.main, gpu, newer_ptx) {
            // If only some units were built with `-lineinfo`, the linked cubin has only their PTX.
            let is_whole = texts.iter().any(|ptx| ptx.origin == Origin::Entry)
                || texts.len() >= self.units.iter().filter(|unit| !is_device_runtime(unit)).count()
                || self.units.iter().all(|unit| unit.of_kind(EntryKind::Cubin).next().is_none());
            if is_whole && !texts.is_empty() {
                return Ok(texts);
            }
        }
        if missing.kernels.is_empty() {
            missing.kernels = kernels;
        }
        Err(error)
    }
}

fn cubin_for<'f, 'a>(fatbin: &'f Fatbin<'a>, gpu: u32) -> Option<&'f Entry<'a>> {
    fatbin
        .of_kind(EntryKind::Cubin)
        .filter(|entry| entry.arch.cubin_runs_on(gpu))
        .max_by_key(|entry| entry.arch)
}

/// The entries that may be used, best first: the newest that the GPU takes, then the nearest that it does not.
fn candidates<'a>(
    fatbin: &Fatbin<'a>,
    kind: EntryKind,
    gpu: u32,
    newer_ptx: Option<NewerPtx>,
) -> Vec<Entry<'a>> {
    let (mut fitting, mut others): (Vec<Entry>, Vec<Entry>) =
        fatbin.of_kind(kind).partition(|entry| entry.arch.ptx_runs_on(gpu));
    fitting.sort_by_key(|entry| Reverse(entry.arch));
    if let Some(newer) = newer_ptx {
        others.retain(|entry| newer != NewerPtx::OfSameFamily || entry.arch.is_of_family(gpu));
        others.sort_by_key(|Entry { arch, .. }| {
            (arch.variant != Variant::Baseline, arch.capability.abs_diff(gpu))
        });
        fitting.append(&mut others);
    }
    fitting
}

fn select(fatbin: &Fatbin, gpu: u32, newer_ptx: Option<NewerPtx>) -> Result<Vec<Ptx>, Error> {
    let inside = |cubin: &Entry| -> Result<Vec<Ptx>, Error> {
        let origin = if cubin.arch.cubin_runs_on(gpu) { Origin::Cubin } else { Origin::CubinForOtherGpu };
        let texts = Cubin::parse(&cubin.bytes()?)?.ptx()?;
        Ok(texts.into_iter().map(|text| Ptx { text, arch: cubin.arch, origin }).collect())
    };
    if let Some(entry) = candidates(fatbin, EntryKind::Ptx, gpu, newer_ptx).first() {
        // The cubin that the GPU would run may keep the very PTX that it was made from.
        let own = cubin_for(fatbin, gpu)
            .filter(|cubin| cubin.arch != entry.arch)
            .and_then(|cubin| inside(cubin).ok());
        return match own.filter(|texts| texts.len() == 1) {
            Some(texts) => Ok(texts),
            None => Ok(vec![Ptx { text: entry.text()?, arch: entry.arch, origin: Origin::Entry }]),
        };
    }
    for entry in candidates(fatbin, EntryKind::Cubin, gpu, newer_ptx) {
        let texts = inside(&entry)?;
        if !texts.is_empty() {
            return Ok(texts);
        }
    }

    let mut ptx = fatbin.architectures(EntryKind::Ptx);
    let mut is_empty = fatbin.entries.iter().all(|entry| entry.kind == EntryKind::Cubin);
    for entry in fatbin.of_kind(EntryKind::Cubin) {
        let bytes = entry.bytes()?;
        let cubin = Cubin::parse(&bytes)?;
        is_empty &= cubin.is_empty();
        ptx.extend(cubin.has_ptx().then_some(entry.arch));
    }
    if is_empty {
        return Ok(Vec::new());
    }
    let missing = Missing {
        gpu,
        ptx: ptx.into_iter().collect(),
        cubins: fatbin.architectures(EntryKind::Cubin).into_iter().collect(),
        has_lto_ir: fatbin.of_kind(EntryKind::LtoIr).next().is_some(),
        kernels: kernels(fatbin),
    };
    Err(if missing.ptx.is_empty() { Error::NoPtx(missing) } else { Error::WrongGpu(missing) })
}

/// The kernels of the newest cubin. Every architecture has the same ones, or the host code could not name them.
fn kernels(fatbin: &Fatbin) -> Vec<String> {
    let names = |entry: &Entry| {
        let bytes = entry.bytes().ok()?;
        let names: BTreeSet<&str> = Cubin::parse(&bytes).ok()?.kernels().collect();
        Some(names.into_iter().map(str::to_owned).collect())
    };
    fatbin.of_kind(EntryKind::Cubin).max_by_key(|entry| entry.arch).and_then(names).unwrap_or_default()
}

/// Whether this is the unit of `libcudadevrt.a`, which nvcc adds to many device links.
///
/// No header names it. It has a cubin for every architecture, and its first kernel is a file-static one, whose name
/// holds that of its source file.
fn is_device_runtime(unit: &Fatbin) -> bool {
    unit.of_kind(EntryKind::Cubin).count() >= 4
        && unit.of_kind(EntryKind::Ptx).next().is_some_and(|entry| {
            let mut start = [0; 4096];
            entry.peek(&mut start);
            memchr::memmem::find(&start, b"_22_cuda_device_runtime_cu_").is_some()
        })
}
