//! SDPA's sparse format: minimize `c'x` subject to `x_1 F_1 + ... + x_m F_m - F_0` semidefinite.

use karush_core::{Result, require};

use super::lines::{Coordinate, Lines, count, integer, number, place};
use super::membership::{Coefficient, Kind, Membership, sort_distinct};
use super::{Conic, MOST, packed, triangle};
use crate::text::quoted;

/// Sections that SCIP-SDP writes as comments. To skip them would be to solve another problem.
const EXTENSIONS: [(&str, &str); 2] =
    [("*INTEGER", "integer variables"), ("*RANK1", "constraints on the rank")];

struct Block {
    order: usize,
    is_diagonal: bool,
    slots: std::ops::Range<usize>,
}

pub fn split<'a>(line: &'a str, fields: &mut Vec<&'a str>) -> Result<()> {
    let remark = line.bytes().position(|byte| matches!(byte, b'"' | b'*' | b'='));
    for (keyword, what) in EXTENSIONS.iter().filter(|_| remark.is_some()) {
        require!(
            !line.trim().trim_end_matches('*').eq_ignore_ascii_case(keyword),
            "{what} are not supported"
        );
    }
    let is_blank = |c: char| c.is_ascii_whitespace() || matches!(c, ',' | '(' | ')' | '{' | '}');
    fields.extend(line[..remark.unwrap_or(line.len())].split(is_blank).filter(|field| !field.is_empty()));
    Ok(())
}

pub fn read(lines: &mut Lines, most: usize) -> Result<Conic> {
    let variables = header(lines, "the number of variables", 1, |text| count(text, 1..=MOST))?[0];
    let blocks = read_blocks(lines, most)?;
    let cost = header(lines, &format!("{variables} costs"), variables, number)?;
    let mut coefficients = Vec::new();
    while lines.advance()? {
        let coordinate = lines.coordinate(4, "'matrix block row column value'")?;
        coefficients.push(locate(coordinate, variables, &blocks)?);
    }
    require!(!coefficients.is_empty(), "the file ends here, without any entry of a matrix");
    sort_distinct(&mut coefficients, lines)?;
    let mut membership = Membership::new(blocks[blocks.len() - 1].slots.end);
    for Block { order, is_diagonal, slots } in blocks {
        if is_diagonal || order == 1 {
            membership.each(Kind::Nonnegative, slots, 1.0);
        } else {
            membership.semidefinite(order, slots);
        }
    }
    membership.conic(cost, &coefficients, most)
}

/// `count` numbers, on one line or several. Words may follow them.
fn header<T>(
    lines: &mut Lines,
    form: &str,
    count: usize,
    parse: impl Fn(&str) -> Result<T>,
) -> Result<Vec<T>> {
    let mut numbers = Vec::new();
    while numbers.len() < count {
        lines.require(form)?;
        let is_number = |field: &&&str| field.starts_with(|c| matches!(c, '+' | '-' | '.' | '0'..='9'));
        let found = lines.fields.iter().take_while(is_number).count();
        require!(
            (1..=count - numbers.len()).contains(&found),
            "expected {form}, not {}",
            quoted(&lines.fields.join(" "))
        );
        for field in &lines.fields[..found] {
            numbers.push(parse(field)?);
        }
    }
    Ok(numbers)
}

/// A diagonal block has a negative size.
fn read_blocks(lines: &mut Lines, most: usize) -> Result<Vec<Block>> {
    let count = header(lines, "the number of blocks", 1, |text| count(text, 1..=MOST))?[0];
    let limits = -(MOST as i64)..=MOST as i64;
    let (mut blocks, mut start) = (Vec::new(), 0);
    for size in header(lines, &format!("{count} block sizes"), count, |text| integer(text, limits.clone()))? {
        let (order, is_diagonal) = (size.unsigned_abs() as usize, size < 0);
        let end = start + if is_diagonal { order } else { triangle(order) };
        require!(order > 0, "a block has size 0");
        require!(
            end <= most,
            "the blocks have {end} entries or more, and the limit is {most} for a file of this size"
        );
        blocks.push(Block { order, is_diagonal, slots: start..end });
        start = end;
    }
    Ok(blocks)
}

fn locate(coordinate: Coordinate, variables: usize, blocks: &[Block]) -> Result<Coefficient> {
    let Coordinate { indices: [matrix, block, row, column], value, line } = coordinate;
    let matrix = place(matrix, "matrix", 0, variables + 1)?;
    let block = &blocks[place(block, "block", 1, blocks.len())?];
    let (row, column) = (place(row, "row", 1, block.order)?, place(column, "column", 1, block.order)?);
    require!(
        !block.is_diagonal || row == column,
        "the block is diagonal, and this entry is not on its diagonal"
    );
    let (offset, weight) = if block.is_diagonal { (row, 1.0) } else { packed(row, column) };
    let (column, sign) = if matrix == 0 { (variables, -1.0) } else { (matrix - 1, 1.0) };
    Ok(Coefficient { slot: block.slots.start + offset, column, value: sign * weight * value, line })
}
