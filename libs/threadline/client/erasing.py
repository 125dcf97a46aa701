"""Erasing a thread, a user or the client's tenant."""

from threadline.client.runs import Runs
from threadline.core.values import check_name
from threadline.erasure.receipts import Receipt, Target
from threadline.errors import InvalidError


class Erasing(Runs):
    async def erase(
        self,
        thread: str | None = None,
        *,
        user: str | None = None,
        tenant: str | None = None,
        preview: bool = False,
        database_url: str | None = None,
        wait: float = 30.0,
    ) -> Receipt:
        """Erase one of the three from every store, for good. With `preview`, only say what would go.

        It waits for `wait` seconds to see Postgres follow, at `database_url`. Unless the receipt's `remaining` is
        empty, call it again.
        """
        from threadline.erasure.eraser import Eraser  # It loads the Postgres driver, which is slow.

        if thread is not None and user is None and tenant is None:
            target = Target(self.tenant, "thread", thread)
        elif user is not None and thread is None and tenant is None:
            target = Target(self.tenant, "user", user)
        elif tenant is not None and thread is None and user is None:
            target = Target(tenant, "tenant", tenant)
        else:
            raise InvalidError("Name exactly one thread, user or tenant to erase.")
        check_name(target.kind, target.name)
        eraser = Eraser(self.store, target, database_url)
        return await eraser.preview() if preview else await eraser.erase(wait)
