//! Removes the choices that cannot matter and picks how to search, from what may follow each step.

use super::program::{Action, Program, Start};
use super::set::ByteSet;
use crate::memory::OutOfMemory;

/// Where the steps from some point on can finish. Raising an error counts as finishing.
#[derive(Clone, Copy)]
struct Outlook {
    /// They fail before any other byte.
    first: ByteSet,
    /// They may finish at the end of the subject.
    at_end: bool,
    /// They finish wherever they start.
    certain: bool,
}

impl Outlook {
    const CERTAIN: Self = Self { first: ByteSet::ALL, at_end: true, certain: true };

    fn needing(first: ByteSet) -> Self {
        Self { first, at_end: false, certain: false }
    }

    fn excludes(&self, set: ByteSet) -> bool {
        self.first & set == ByteSet::EMPTY
    }

    /// The outlook with `action` put in front.
    fn before(self, action: Action, program: &Program) -> Self {
        match action {
            Action::Byte(byte) | Action::Balance { open: byte, .. } => Self::needing(ByteSet::single(byte)),
            Action::Literal(text) => Self::needing(ByteSet::single(program.text(text)[0])),
            Action::One(set) | Action::Run { minimum: 1, set } | Action::Greedy { minimum: 1, set, .. } => {
                Self::needing(*program.set(set))
            }
            Action::Maybe(set)
            | Action::Optional(set)
            | Action::Run { set, .. }
            | Action::Greedy { set, .. }
            | Action::Lazy { set, .. } => Self { first: self.first | *program.set(set), ..self },
            Action::Frontier(set) => Self { first: self.first & *program.set(set), certain: false, ..self },
            Action::BackReference { .. } => Self { certain: false, ..Self::CERTAIN },
            Action::End => Self { at_end: true, ..Self::needing(ByteSet::EMPTY) },
            Action::UntilTrailing(_) | Action::Accept | Action::Raise(_) => Self::CERTAIN,
        }
    }
}

pub fn optimize(program: &mut Program) -> Result<(), OutOfMemory> {
    let mut outlook = Outlook::CERTAIN;
    for index in (0..program.steps.len()).rev() {
        let action = specialize(program, index, outlook)?;
        program.steps[index].action = action;
        outlook = outlook.before(action, program);
        match action {
            Action::Optional(_) | Action::Greedy { .. } | Action::Lazy { .. } => program.choices += 1,
            Action::BackReference { .. } => {
                program.first_independent = program.first_independent.max(index + 1)
            }
            _ => {}
        }
    }
    program.pass_cost = 1 + program.steps.len() / 8 + program.literals.len() / 64;
    if let Action::Run { set, .. } | Action::Greedy { set, .. } | Action::Lazy { set, .. } =
        program.steps[0].action
        && program.first_independent == 0
    {
        program.leading_run = Some(set);
    }
    if !program.is_anchored() {
        program.start = choose_start(program, outlook)?;
    }
    Ok(())
}

/// Stopping a repeat early leaves one of its members next. If the rest cannot start there, or never
/// fails, there is no reason to come back.
fn specialize(program: &mut Program, index: usize, rest: Outlook) -> Result<Action, OutOfMemory> {
    let following = |distance: usize| program.steps.get(index + distance).map(|step| step.action);
    let is_final = |set| rest.certain || rest.excludes(*program.set(set));
    Ok(match program.steps[index].action {
        Action::Optional(set) if is_final(set) => Action::Maybe(set),
        Action::Greedy { minimum, set, .. } if is_final(set) => Action::Run { minimum, set },
        Action::Greedy { minimum, set, .. } => {
            Action::Greedy { minimum, set, follow: program.add_set(rest.first)? }
        }
        Action::Lazy { set, .. } if rest.excludes(*program.set(set)) => Action::Run { minimum: 0, set },
        Action::Lazy { set, .. } => match (*program.set(set), following(1), following(2)) {
            (ByteSet::ALL, Some(Action::Run { minimum: 0, set }), Some(Action::End)) => {
                Action::UntilTrailing(set)
            }
            (members, ..) => Action::Lazy { set, skip: program.add_set(members & !rest.first)? },
        },
        action => action,
    })
}

fn choose_start(program: &mut Program, outlook: Outlook) -> Result<Start, OutOfMemory> {
    let is_alone = matches!(&program.steps[..], [_, last] if matches!(last.action, Action::Accept));
    let run = match program.steps[0].action {
        Action::Literal(text) => return Ok(Start::Prefix(text)),
        Action::Byte(_) | Action::One(_) if is_alone => None,
        Action::Run { minimum: 1, set } if is_alone => Some(set),
        _ if outlook.first == ByteSet::ALL => return Ok(Start::Anywhere),
        _ => return Ok(Start::After { skip: program.add_set(!outlook.first)?, at_end: outlook.at_end }),
    };
    Ok(Start::OnlySet { skip: program.add_set(!outlook.first)?, run })
}
