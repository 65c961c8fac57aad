"""`client.links`"""

from datadownload import v1
from datadownload.channel import Channel
from datadownload.routes import url_for
from datadownload.saving import FileRequest
from datadownload.v1.stubs import AccountService


class AsyncLinks:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def create(self, route: str) -> v1.Link:
        """Sign a file route, such as `/api/dataDownload/packages/ID/file`, for a short while."""
        link = await AccountService(self._channel).create_link(v1.CreateLinkRequest(url=route))
        return absolute(link, self._channel)


async def link_to(channel: Channel, request: FileRequest) -> v1.Link:
    return await AsyncLinks(channel).create(url_for(request))


def absolute(link: v1.Link, channel: Channel) -> v1.Link:
    """Over gRPC the gateway's address is unknown, so there a link stays a path."""
    if link.url.startswith("/") and channel.address.protocol == "rest":
        link.url = channel.address.url + link.url
    return link
