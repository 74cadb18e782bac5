//! Describing a saved expression, to people and as JSON.

use bpmat::Result;
use bpmat::nd::Expr;
use serde_json::json;

pub fn describe(expr: &Expr, json: bool) -> Result<String> {
    let (text, operands) = expr.describe()?;
    if json {
        let description = json!({"format": "expression", "expression": text, "operands": operands});
        return Ok(format!("{description:#}"));
    }
    let mut lines = vec![("format", Some("expression".into())), ("expression", Some(text))];
    lines.extend(
        (0..).zip(operands).map(|(i, operand)| ("operand", Some(format!("o{i}: {operand}")))),
    );
    Ok(crate::info::table(lines))
}
