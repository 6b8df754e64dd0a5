"""The lifecycle node."""

import time
import traceback
from typing import Any

from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

import icp_registration as icp
from icp_registration.ros.parameters import Parameters
from icp_registration.ros.session import Session


class IcpNode(LifecycleNode):
    """Aligns scans to a reference. Spin it on a single-threaded executor."""

    def __init__(self, **node_arguments: Any) -> None:
        super().__init__("icp_registration", **node_arguments)
        self._session: Session | None = None
        self._loaded = False
        self._options = Parameters(self, self._reconfigure)

    def start(self) -> None:
        """Configure and activate, unless `autostart` leaves that to a lifecycle manager."""
        if not self._options.settings.node.autostart:
            self.get_logger().info("autostart is off: waiting for the configure transition")
            return
        # Outside the transition, which would log an interrupted compiler as a failure.
        self._load_engine()
        if self.trigger_configure() != TransitionCallbackReturn.SUCCESS:
            raise RuntimeError("the node could not be configured")
        self.trigger_activate()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._load_engine()
            self._session = Session(self, self._options.settings)
        except Exception:  # rclpy would discard it without a word.
            self.get_logger().error(traceback.format_exc())
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._session
        self._session.activate()
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._session
        self._session.deactivate()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._close_session()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        self._close_session()
        super().destroy_node()

    def _load_engine(self) -> None:
        if not self._loaded:
            log, started = self.get_logger(), time.monotonic()
            log.info("loading the engine; a first start compiles it, for up to a minute")
            icp.warm_up()
            log.info(f"loaded in {time.monotonic() - started:.1f} s")
            self._loaded = True

    def _close_session(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

    def _reconfigure(self) -> None:
        if self._session:
            self._session.configure(self._options.settings)
