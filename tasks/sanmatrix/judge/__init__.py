"""The only room that makes a status. It is pure: it touches no file and no process.

`cell.judge` takes what was expected, the attempts and the excuses, and returns a record.
`shards.merge` and `gate.judge` apply the same rules to stored records.
"""
