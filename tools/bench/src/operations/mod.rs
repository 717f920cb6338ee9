//! The table of `--operations`: what each class of operation costs beside an f32 add.
//! A row is checked by comparing the output of its last timed launch with the interpreter's.

mod generate;
pub mod measure;
mod row;

use anyhow::{Result, ensure};
use cuda_sim_tests::Library;
use cuda_sim_tests::toolkit::output_of;
use row::Row;

use crate::Bench;
use crate::worker::Job;

struct Measurement {
    nanoseconds: f64,
    output_hash: String,
}

impl Bench {
    pub fn operations(&self, parts: &[String]) -> Result<()> {
        let rows = Row::chosen(parts)?;
        if self.options.commands {
            for row in &rows {
                println!("// {}\n{}", row.name(), generate::module(row)?);
            }
            return Ok(());
        }
        let ours = self.measure(parts, &self.library, None, self.options.runs)?;
        let mut columns = vec![("no JIT", self.measure(parts, &self.library, Some("interpreter"), 1)?)];
        if let Some(other) = &self.other {
            columns.push(("other", self.measure(parts, other, None, self.options.runs)?));
        }

        print!("{:<54}{:>10}{:>11}", "for each warp instruction", "ns", "/ f32 add");
        columns
            .iter()
            .for_each(|(name, _)| print!("{:>11}{:>10}", format!("{name} ns"), format!("/ {name}")));
        println!();
        let mut wrong = Vec::new();
        for (i, (row, this)) in rows.iter().zip(&ours).enumerate() {
            print!(
                "{:<54}{:>10.2}{:>11.1}",
                row.name(),
                this.nanoseconds,
                this.nanoseconds / ours[0].nanoseconds
            );
            for (name, column) in &columns {
                print!("{:>11.2}{:>10.2}", column[i].nanoseconds, this.nanoseconds / column[i].nanoseconds);
                wrong.extend(
                    (column[i].output_hash != this.output_hash).then(|| format!("{} ({name})", row.name())),
                );
            }
            println!();
        }
        ensure!(wrong.is_empty(), "the results differ for {}", wrong.join(", "));
        Ok(())
    }

    fn measure(
        &self,
        parts: &[String],
        library: &Library,
        engine: Option<&str>,
        runs: u32,
    ) -> Result<Vec<Measurement>> {
        let mut command = Job::Operations { parts: parts.into() }.command(&library.path, runs)?;
        command.env("CUDA_SIM_HOST_THREADS", "1").envs(engine.map(|engine| ("CUDA_SIM_ENGINE", engine)));
        let parse = |line: &str| {
            let [wall, cpu, output_hash] = line.split(' ').collect::<Vec<_>>()[..].try_into()?;
            let nanoseconds: &str = if self.options.cpu_time { cpu } else { wall };
            Ok(Measurement { nanoseconds: nanoseconds.parse()?, output_hash: output_hash.into() })
        };
        output_of(&mut command)?
            .lines()
            .filter_map(|line| line.strip_prefix("operation "))
            .map(parse)
            .collect()
    }
}
