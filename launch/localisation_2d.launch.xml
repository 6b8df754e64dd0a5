<!-- Localise a 2D laser in an occupancy grid, in place of Nav2's AMCL. It takes the arguments of icp.launch.py. -->
<launch>
  <include file="$(find-pkg-share icp_registration)/launch/icp.launch.py">
    <arg name="profile" value="localisation_2d.yaml"/>
  </include>
</launch>
