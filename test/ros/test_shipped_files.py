"""The configuration, the manifest and the generated page agree with the code."""

import ast
import re
import runpy
from pathlib import Path
from xml.etree import ElementTree

import yaml
from conftest import ROOT
from live import bench
from rcl_interfaces.srv import GetParameters

import icp_registration as icp
from icp_registration.ros import sandbox
from icp_registration.ros.parameters import SPECS


def test_the_parameter_page_is_current():
    generator = runpy.run_path(str(ROOT / "docs" / "generate_parameters.py"))
    assert generator["PAGE"].read_text("utf-8") == generator["page"](), "run `make parameters`"


def test_the_manifest_has_the_version_and_every_ros_package_that_is_imported():
    manifest = ElementTree.parse(ROOT / "package.xml")
    assert manifest.findtext("version") == icp.__version__
    imported = {
        node.module.split(".")[0]
        for path in (ROOT / "icp_registration").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module
    }
    of_ros = {name for name in imported if re.search(r"^rcl|_msgs$|_interfaces$", name)}
    assert "rclpy" in of_ros and of_ros <= {item.text for item in manifest.iter("exec_depend")}


def test_the_yaml_rviz_config_and_dds_profile_work_with_the_node(tmp_path, monkeypatch):
    text = (ROOT / "config" / "icp.yaml").read_text()
    every_example = tmp_path / "every_example.yaml"
    every_example.write_text(re.sub(r"# (\w+: )", r"\1", text))
    examples = yaml.safe_load(every_example.read_text())["/**"]["ros__parameters"]
    rviz = yaml.safe_load((ROOT / "config" / "icp.rviz").read_text())
    topics = [d["Topic"] for d in rviz["Visualization Manager"]["Displays"] if "Topic" in d]
    assert len(examples) > 5 and len(topics) == 7
    with bench() as node, monkeypatch.context() as patch:
        is_3 = "libfastdds.so" in Path("/proc/self/maps").read_text()
        path = ROOT / "config" / f"large_clouds_fastdds{3 if is_3 else 2}.xml"
        patch.setenv(f"{'FASTDDS' if is_3 else 'FASTRTPS'}_DEFAULT_PROFILES_FILE", str(path))
        node.start([*sandbox.node_command(), "--params-file", str(every_example)])
        node.wait_for_node()
        values = node.call(GetParameters, "get_parameters", names=list(examples)).values
        assert len(values) == len(examples) and all(value.type for value in values)
        assert "XMLPARSER" not in node.log()
        (tool,) = [t["Topic"] for t in rviz["Visualization Manager"]["Tools"] if "Topic" in t]
        (listener,) = node.node.get_subscriptions_info_by_topic("/" + tool["Value"])
        assert_policies(listener, tool)
        for topic in topics:
            name = "/" + topic["Value"]
            if name == "/source_cloud":
                assert node.node.count_subscribers(name)
                assert topic["Reliability Policy"] == "Best Effort"
                continue
            (publisher,) = node.node.get_publishers_info_by_topic(name)
            assert_policies(publisher, topic)
        for profile in sorted((ROOT / "config").glob("*.yaml")):
            values = yaml.safe_load(profile.read_text())["/**"]["ros__parameters"]
            assert values.keys() <= SPECS.keys() and node.set(**values).successful, profile


def assert_policies(endpoint, topic):
    for policy in "Reliability", "Durability":
        offered = getattr(endpoint.qos_profile, policy.lower()).name
        assert offered == topic[f"{policy} Policy"].upper().replace(" ", "_")


def test_each_launch_file_names_a_profile_that_exists():
    for path in (ROOT / "launch").glob("*.launch.xml"):
        profile = ElementTree.parse(path).find("include/arg[@name='profile']").get("value")
        assert profile == path.name.replace(".launch.xml", ".yaml")
        assert (ROOT / "config" / profile).is_file()
