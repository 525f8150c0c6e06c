ALTER TABLE hermes.tasks
    ADD COLUMN awaited_usd float8,  -- null unless it waits for room in the day's budget
    ADD COLUMN is_pruned boolean NOT NULL DEFAULT false;

-- Earlier releases kept a key after its task had gone.
DELETE FROM hermes.submissions own WHERE NOT EXISTS (SELECT FROM hermes.tasks WHERE task_id = own.task_id COLLATE "C");
ALTER TABLE hermes.submissions ALTER COLUMN task_id TYPE text COLLATE "C";
CREATE INDEX ON hermes.submissions (task_id);

-- A follow-up's briefing is made when it starts, so that only one row has a task's text.
-- PostgreSQL's JSON functions refuse a state with a NUL in it.
UPDATE hermes.tasks
SET state = regexp_replace(state, '("wasUndone":(?:true|false)),"briefing":"(?:[^"\\]|\\.)*"', '\1')
WHERE strpos(state, '"continuation":{') > 0;
