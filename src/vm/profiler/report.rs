//! A profile as text, which is always UTF-8.

use std::cmp::Reverse;
use std::iter::successors;

use super::profile::Profile;
use crate::memory::{List, OutOfMemory, append_formatted};

/// How many functions and lines a summary lists.
const HOTTEST: usize = 15;

impl Profile {
    /// A line for each call path: its functions between semicolons, then microseconds.
    pub fn folded(&self) -> Result<List<u8>, OutOfMemory> {
        let (mut out, mut path, calls) =
            (List::new(self.allocator), List::new(self.allocator), &self.calls.entries);
        for &(call, time) in calls.iter().filter(|(_, time)| *time > 0) {
            let mut outward = successors(Some(call), |call| call.caller.map(|caller| calls[caller].0));
            outward.try_for_each(|call| path.push(call.function))?;
            while let Some(function) = path.pop() {
                out.extend_from_slice(&self.text[self.functions.entries[function].1.name.clone()])?;
                out.push(if path.is_empty() { b' ' } else { b';' })?;
            }
            append_formatted(&mut out, format_args!("{}\n", time / 1000))?;
        }
        Ok(out)
    }

    /// Appends a table of the rows with the most time. `finish` ends the row with that index.
    fn rank(
        &self,
        out: &mut List<u8>,
        heading: &str,
        times: impl Iterator<Item = u64>,
        finish: impl Fn(&mut List<u8>, usize) -> Result<(), OutOfMemory>,
    ) -> Result<(), OutOfMemory> {
        let mut rows = List::new(self.allocator);
        times
            .enumerate()
            .filter(|row| row.1 > 0)
            .try_for_each(|(index, time)| rows.push((Reverse(time), index)))?;
        rows.sort_unstable();
        out.extend_from_slice(if rows.is_empty() { b"" } else { heading.as_bytes() })?;
        rows.iter().take(HOTTEST).try_for_each(|&(Reverse(time), index)| {
            self.append_share(out, time)?;
            finish(out, index)
        })
    }

    fn time(&self) -> u64 {
        self.functions.entries.iter().map(|(_, function)| function.own).sum()
    }

    fn append_share(&self, out: &mut List<u8>, time: u64) -> Result<(), OutOfMemory> {
        append_formatted(out, format_args!("{:5.1}%  ", 100.0 * time as f64 / self.time() as f64))
    }

    /// The hottest functions and lines, for people.
    pub fn summary(&self) -> Result<List<u8>, OutOfMemory> {
        let (mut out, functions, lines) =
            (List::new(self.allocator), &self.functions.entries, &self.lines.entries);
        append_formatted(
            &mut out,
            format_args!("{:.3} s in {} samples\n", self.time() as f64 / 1e9, self.samples),
        )?;
        if self.lost > 0 {
            append_formatted(&mut out, format_args!("{:.3} s more found no room\n", self.lost as f64 / 1e9))?;
        }
        self.rank(
            &mut out,
            "\n   own   total  function\n",
            functions.iter().map(|entry| entry.1.own),
            |out, index| {
                self.append_share(out, functions[index].1.total)?;
                out.extend_from_slice(&self.text[functions[index].1.name.clone()])?;
                out.push(b'\n')
            },
        )?;
        self.rank(&mut out, "\n  time  line\n", lines.iter().map(|entry| entry.1), |out, index| {
            let (function, line) = lines[index].0;
            out.extend_from_slice(&self.text[functions[function].1.chunk.clone()])?;
            append_formatted(out, format_args!(":{line}\n"))
        })?;
        Ok(out)
    }
}
