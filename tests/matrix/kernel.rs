//! A kernel around some instructions: it sets their registers and memory, and hands both back to be compared.

use std::fmt::Write;

use anyhow::{Result, bail};
use cuda_sim_tests::driver::{Driver, Function, Geometry};

use crate::number::Random;

pub struct Suite {
    pub architecture: u32,
    pub random: Random,
    pub kernels: Vec<Kernel>,
}

impl Suite {
    /// Adds a kernel if the GPU is at least this new.
    pub fn add(
        &mut self,
        architecture: u32,
        threads: usize,
        build: impl FnOnce(&mut Kernel, &mut Random, u32),
    ) {
        if self.architecture >= architecture {
            let mut kernel = Kernel { architecture, threads, ..Kernel::default() };
            build(&mut kernel, &mut self.random, self.architecture);
            self.kernels.push(kernel);
        }
    }
}

/// Some registers, each with a value for each thread.
pub type Fragment = Vec<Vec<u64>>;

/// The body may use `tile`, a shared copy of `memory`; `%shared`, its address; and `%global`, that of another copy.
#[derive(Default)]
pub struct Kernel {
    /// The architecture of the oldest GPU that has the kernel's instructions.
    pub architecture: u32,
    pub threads: usize,
    pub body: String,
    /// The initial contents of the kernel's memory, which are whole words.
    pub memory: Vec<u8>,
    /// The shared copy and then the global one, if the body changes either.
    pub memory_after: Option<Vec<u8>>,
    widths: Vec<usize>,
    before: Fragment,
    after: Fragment,
}

impl Kernel {
    /// Packs each thread's `count` elements, the first lowest.
    pub fn pack(&self, count: usize, bits: usize, mut element: impl FnMut(usize, usize) -> u64) -> Fragment {
        let per_register = (32 / bits).max(1);
        let mut word =
            |thread, first| (0..per_register).map(|i| element(thread, first + i) << (i * bits)).sum();
        let firsts = (0..count).step_by(per_register);
        firsts.map(|first| (0..self.threads).map(|thread| word(thread, first)).collect()).collect()
    }

    /// Declares registers for elements of `bits` bits, and gives their list.
    pub fn updated(&mut self, bits: usize, before: Fragment, after: Fragment) -> String {
        let names: Vec<_> =
            (0..before.len()).map(|index| format!("%r{}", self.widths.len() + index)).collect();
        self.widths.extend(before.iter().map(|_| bits.max(32)));
        self.before.extend(before);
        self.after.extend(after);
        names.join(", ")
    }

    pub fn source(&mut self, bits: usize, values: Fragment) -> String {
        self.updated(bits, values.clone(), values)
    }

    pub fn result(&mut self, bits: usize, values: Fragment) -> String {
        self.updated(bits, vec![vec![0xcdcd_cdcd; self.threads]; values.len()], values)
    }

    pub fn entry(&self, name: &str) -> String {
        let (bytes, step, body) = (self.memory.len(), 4 * self.threads, &self.body);
        let (mut loads, mut stores) = (String::new(), String::new());
        for (index, bits) in self.widths.iter().enumerate() {
            let place = format!("[%registers + {}]", 8 * self.threads * index);
            writeln!(loads, ".reg .b{bits} %r{index}; ld.global.b{bits} %r{index}, {place};")
                .expect("a string");
            writeln!(stores, "st.global.b{bits} {place}, %r{index};").expect("a string");
        }
        let copy = |label: &str, transfer: &str| match bytes {
            0 => String::new(),
            _ => format!(
                "bar.sync 0; mul.lo.u32 %at, %thread, 4;
                {label}: setp.lt.u32 %more, %at, {bytes};
                add.u32 %near, %shared, %at; cvt.u64.u32 %far, %at; add.u64 %far, %far, %memory;
                {transfer} add.u32 %at, %at, {step}; @%more bra {label}; bar.sync 0;"
            ),
        };
        let fill = copy("FILL", "@%more ld.global.b32 %word, [%far]; @%more st.shared.b32 [%near], %word;");
        let drain = "@%more ld.shared.b32 %word, [%near]; @%more st.global.b32 [%far], %word;";
        let drain = if self.memory_after.is_some() { copy("DRAIN", drain) } else { String::new() };
        format!(
            ".visible .entry {name}(.param .u64 registers, .param .u64 memory) {{
            .shared .align 1024 .b8 tile[{}];
            .reg .b64 %registers, %memory, %global, %far; .reg .b32 %thread, %shared, %at, %near, %word; .reg .pred %more;
            mov.u32 %thread, %tid.x; mov.u32 %shared, tile;
            ld.param.u64 %registers, [registers]; mad.wide.u32 %registers, %thread, 8, %registers;
            ld.param.u64 %memory, [memory]; add.u64 %global, %memory, {bytes};
            {fill}\n{loads}{{ {body} }}\n{stores}{drain}\nret; }}\n",
            bytes.max(4)
        )
    }

    pub fn check(&self, driver: &Driver, function: Function) -> Result<()> {
        let bytes = |fragment: &Fragment| {
            fragment.iter().flatten().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>()
        };
        // An allocation cannot be empty.
        let upload = |bytes: Vec<u8>| driver.upload(&[bytes, vec![0]].concat());
        let (registers, memory) = (upload(bytes(&self.before))?, upload(self.memory.repeat(2))?);
        let arguments = [registers.argument(), memory.argument()];
        // SAFETY: these are the parameters of `entry`.
        unsafe { driver.launch(function, Geometry::linear(1, self.threads as u32), &arguments) }?;
        driver.synchronize()?;
        let got = registers.download()?;
        for (index, (got, &wanted)) in got.as_chunks().0.iter().zip(self.after.iter().flatten()).enumerate() {
            let (got, register, thread) =
                (u64::from_le_bytes(*got), index / self.threads, index % self.threads);
            if got != wanted {
                bail!("%r{register} of thread {thread} is {got:#x}; expected {wanted:#x}");
            }
        }
        for (index, (got, wanted)) in
            memory.download()?.iter().zip(self.memory_after.iter().flatten()).enumerate()
        {
            if got != wanted {
                bail!("byte {index} of memory is {got:#x}; expected {wanted:#x}");
            }
        }
        Ok(())
    }
}

/// Writes `bits` bits at a position that counts bits.
pub fn put(memory: &mut [u8], position: usize, bits: usize, value: u64) {
    if bits >= 8 {
        memory[position / 8..][..bits / 8].copy_from_slice(&value.to_le_bytes()[..bits / 8]);
    } else {
        let (byte, shift) = (&mut memory[position / 8], position % 8);
        *byte = *byte & !(((1 << bits) - 1) << shift) | (value as u8) << shift;
    }
}
