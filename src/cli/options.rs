//! Reads the command's arguments.

/// Follows `usage: ` and the program's name.
pub const USAGE: &str = " [options] [script [args]]
Available options are:
  -e stat    execute string 'stat'
  -l name    require library 'name'
  -i         enter interactive mode after executing 'script'
  -v         show version information
  -joff      do not compile to machine code (-jon: do)
  -jv        list what is compiled, and why compiled code exits
  --help     show this text and exit
  --version  show the version and exit
  --         stop handling options
  -          execute stdin and stop handling options
";

/// What the command does.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Command {
    #[default]
    Run,
    Help,
    Version,
}

/// Something to run before the script.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Execute(&'a [u8]),
    Require(&'a [u8]),
}

#[derive(Default)]
pub struct Options<'a> {
    /// All of them, from the program's name on.
    pub arguments: &'a [Vec<u8>],
    pub command: Command,
    pub steps: Vec<Step<'a>>,
    /// The index of the script in `arguments`.
    pub script: Option<usize>,
    /// The script is `-`, and no `--` made that a file's name.
    pub script_is_stdin: bool,
    pub interactive: bool,
    pub show_version: bool,
    pub jit_off: bool,
    pub jit_verbose: bool,
}

pub fn program_name(arguments: &[Vec<u8>]) -> &[u8] {
    arguments.first().filter(|name| !name.is_empty()).map_or(b"perilune", Vec::as_slice)
}

impl<'a> Options<'a> {
    /// An error says what is wrong with the arguments.
    pub fn parse(arguments: &'a [Vec<u8>]) -> Result<Self, String> {
        let mut options = Self { arguments, ..Self::default() };
        let mut rest = arguments.iter().map(Vec::as_slice).enumerate().skip(1);
        while let Some((index, argument)) = rest.next() {
            let shown = || String::from_utf8_lossy(argument);
            // An option's value is the rest of its argument, or else the next one.
            let mut value = |attached: &'a [u8]| match attached {
                [] => rest
                    .next()
                    .map(|(_, next)| next)
                    .ok_or_else(|| format!("'{}' needs an argument", shown())),
                _ => Ok(attached),
            };
            match argument {
                [b'-', b'e', attached @ ..] => options.steps.push(Step::Execute(value(attached)?)),
                [b'-', b'l', attached @ ..] => options.steps.push(Step::Require(value(attached)?)),
                b"-i" => (options.interactive, options.show_version) = (true, true),
                b"-v" => options.show_version = true,
                b"-joff" | b"-jon" => options.jit_off = argument == b"-joff",
                b"-jv" => options.jit_verbose = true,
                b"--help" => options.command = Command::Help,
                b"--version" => options.command = Command::Version,
                b"--" => return Ok(Self { script: rest.next().map(|(index, _)| index), ..options }),
                [b'-', _, ..] => return Err(format!("unrecognized option '{}'", shown())),
                _ => return Ok(Self { script: Some(index), script_is_stdin: argument == b"-", ..options }),
            }
        }
        Ok(options)
    }

    /// Whether nothing but standard input is left to say what to run.
    pub fn is_idle(&self) -> bool {
        let executes = self.steps.iter().any(|step| matches!(step, Step::Execute(_)));
        self.script.is_none() && !executes && !self.show_version
    }
}
