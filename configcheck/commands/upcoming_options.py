"""The options that name a job which has not started."""

import click

from configcheck.commands.options import option, together

upcoming = together(
    option(
        "--manifest",
        "-f",
        "--filename",
        "manifest",
        type=click.Path(),
        metavar="FILE",
        help="Check the job in this manifest, and the nodes that it could get. Use - for stdin.",
    ),
    option(
        "--image",
        metavar="REF",
        help="Check this image in place of the running workloads. Nothing in it is run. Give a registry's "
        "NAME[:TAG][@DIGEST], oci:DIR, oci-archive:FILE or docker-archive:FILE. "
        "With -f, it is the GPU containers' image.",
    ),
    option("--read-images", is_flag=True, help="With -f, read each GPU container's image from its registry."),
)
