"""The only room that makes a status. It is pure: it touches no file and no process.

`cell.weigh` and `cell.conclude` make a record of what was expected, the attempts and the excuses.
`shards.merge` and `gate.judge` apply the same rules to stored records.
"""
