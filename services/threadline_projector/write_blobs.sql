-- As write_commits.sql, for the pieces of blobs. A blob is named by its content, so a piece never changes.
with moved as (
    update progress set sequence = %(through)s, updated_at = now()
    where stream = 'blobs' and sequence = %(after)s and (select max(version) from migrations) = %(version)s
    returning sequence
), new_blobs as (
    insert into blobs (sequence, subject, data)
    select * from unnest(%(sequences)s::bigint[], %(subjects)b::text[], %(data)b::bytea[])
    where exists (select from moved)
    on conflict do nothing
)
select from moved
