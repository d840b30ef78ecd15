//! The scripts that stand in for the model, one for each task and key.

use rusqlite::params;

use super::columns::{Json, json};
use super::{Db, Result, Tx};
use crate::session::KeptRecipe;

impl Db<'_> {
    pub fn recipe(&self, task: i64, key: &str) -> Result<Option<KeptRecipe>> {
        self.one("SELECT recipe FROM recipes WHERE task_id = ? AND key = ?", params![task, key], |row| json(row, 0))
    }
}

impl Tx<'_> {
    /// Does nothing for a task that has been deleted meanwhile.
    pub fn keep_recipe(&mut self, task: i64, key: &str, recipe: &KeptRecipe) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO recipes (task_id, key, recipe) SELECT id, ?, ? FROM tasks WHERE id = ?";
        self.execute(sql, params![key, Json(recipe), task]).map(drop)
    }

    pub fn count_recipe_use(&mut self, task: i64, key: &str) -> Result<()> {
        let sql = "UPDATE recipes SET recipe = json_set(recipe, '$.recipe.uses', (recipe ->> '$.recipe.uses') + 1)
                   WHERE task_id = ? AND key = ?";
        self.execute(sql, params![task, key]).map(drop)
    }

    /// One key's, or else all of the task's. Returns how many there were.
    pub fn discard_recipes(&mut self, task: i64, key: Option<&str>) -> Result<usize> {
        match key {
            Some(key) => self.execute("DELETE FROM recipes WHERE task_id = ? AND key = ?", params![task, key]),
            None => self.execute("DELETE FROM recipes WHERE task_id = ?", [task]),
        }
    }
}
