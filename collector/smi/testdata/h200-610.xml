<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device.dtd">
<nvidia_smi_log>
	<driver_version>610.10.01 [Deprecated]</driver_version>
	<cuda_version>13.3 [Deprecated]</cuda_version>
	<kmd_version>610.10.01</kmd_version>
	<cuda_umd_version>13.3</cuda_umd_version>
	<attached_gpus>8</attached_gpus>
	<gpu id="0000000F:01:00.0">
		<product_name>NVIDIA H200</product_name>
		<product_architecture>Hopper</product_architecture>
		<display_mode>Requested functionality has been deprecated</display_mode>
		<display_attached>No</display_attached>
		<mig_mode>
			<current_mig>Enabled</current_mig>
			<pending_mig>Disabled</pending_mig>
		</mig_mode>
		<mig_devices>
			<mig_device>
				<gpu_instance_id>2</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<device_attributes>
					<shared>
						<multiprocessor_count>16</multiprocessor_count>
					</shared>
				</device_attributes>
				<ecc_error_count>
					<volatile_count>
						<sram_uncorrectable>99</sram_uncorrectable>
					</volatile_count>
				</ecc_error_count>
				<fb_memory_usage>
					<total>71424 MiB</total>
					<used>3000 MiB</used>
					<free>68424 MiB</free>
					<reserved>0 MiB</reserved>
				</fb_memory_usage>
			</mig_device>
			<mig_device>
				<gpu_instance_id>2</gpu_instance_id>
				<compute_instance_id>1</compute_instance_id>
				<device_attributes>
					<shared>
						<multiprocessor_count>44</multiprocessor_count>
					</shared>
				</device_attributes>
				<ecc_error_count>
					<volatile_count>
						<sram_uncorrectable>99</sram_uncorrectable>
					</volatile_count>
				</ecc_error_count>
				<fb_memory_usage>
					<total>71424 MiB</total>
					<used>3000 MiB</used>
					<free>68424 MiB</free>
					<reserved>0 MiB</reserved>
				</fb_memory_usage>
			</mig_device>
			<mig_device>
				<gpu_instance_id>9</gpu_instance_id>
				<compute_instance_id>0</compute_instance_id>
				<device_attributes>
					<shared>
						<multiprocessor_count>16</multiprocessor_count>
					</shared>
				</device_attributes>
				<ecc_error_count>
					<volatile_count>
						<sram_uncorrectable>99</sram_uncorrectable>
					</volatile_count>
				</ecc_error_count>
				<fb_memory_usage>
					<total>16384 MiB</total>
					<used>0 MiB</used>
					<free>16384 MiB</free>
					<reserved>0 MiB</reserved>
				</fb_memory_usage>
			</mig_device>
		</mig_devices>
		<serial>N/A</serial>
		<uuid>GPU-bbbbbbbb-1111-2222-3333-444444444444</uuid>
		<minor_number>N/A</minor_number>
		<gpu_recovery_action>Drain and Reset</gpu_recovery_action>
		<flux_capacitor>
			<total>1210 MiB</total>
			<temperature>88 C</temperature>
		</flux_capacitor>
		<pci>
			<pci_gpu_link_info>
				<pcie_gen>
					<max_link_gen>5</max_link_gen>
					<current_link_gen>5</current_link_gen>
				</pcie_gen>
				<link_widths>
					<max_link_width>16x</max_link_width>
					<current_link_width>16x</current_link_width>
				</link_widths>
			</pci_gpu_link_info>
			<replay_counter>0</replay_counter>
			<tx_util>1200 KB/s</tx_util>
			<rx_util>34000 KB/s</rx_util>
		</pci>
		<fan_speed>110 %</fan_speed>
		<performance_state>P0</performance_state>
		<clocks_event_reasons>
			<clocks_event_reason_gpu_idle>Not Active</clocks_event_reason_gpu_idle>
			<clocks_event_reason_applications_clocks_setting>Not Active</clocks_event_reason_applications_clocks_setting>
			<clocks_event_reason_sw_power_cap>Not Active</clocks_event_reason_sw_power_cap>
			<clocks_event_reason_hw_slowdown>Active</clocks_event_reason_hw_slowdown>
			<clocks_event_reason_hw_thermal_slowdown>Not Active</clocks_event_reason_hw_thermal_slowdown>
			<clocks_event_reason_hw_power_brake_slowdown>Active</clocks_event_reason_hw_power_brake_slowdown>
			<clocks_event_reason_sync_boost>Not Active</clocks_event_reason_sync_boost>
			<clocks_event_reason_sw_thermal_slowdown>Not Active</clocks_event_reason_sw_thermal_slowdown>
			<clocks_event_reason_display_clocks_setting>Not Active</clocks_event_reason_display_clocks_setting>
		</clocks_event_reasons>
		<clocks_event_reasons_counters>
			<clocks_event_reasons_counters_sw_power_cap>2500000 us</clocks_event_reasons_counters_sw_power_cap>
			<clocks_event_reasons_counters_sync_boost>0 us</clocks_event_reasons_counters_sync_boost>
			<clocks_event_reasons_counters_sw_therm_slowdown>1000 us</clocks_event_reasons_counters_sw_therm_slowdown>
			<clocks_event_reasons_counters_hw_therm_slowdown>2000 us</clocks_event_reasons_counters_hw_therm_slowdown>
			<clocks_event_reasons_counters_hw_power_brake>3000 us</clocks_event_reasons_counters_hw_power_brake>
		</clocks_event_reasons_counters>
		<fb_memory_usage>
			<total>143771 MiB</total>
			<used>3000 MiB</used>
			<free>140156 MiB</free>
			<reserved>615 MiB</reserved>
		</fb_memory_usage>
		<utilization>
			<gpu_util>N/A</gpu_util>
			<memory_util>N/A</memory_util>
			<encoder_util>N/A</encoder_util>
			<decoder_util>N/A</decoder_util>
		</utilization>
		<ecc_errors>
			<volatile>
				<sram_correctable>1</sram_correctable>
				<sram_uncorrectable_parity>2</sram_uncorrectable_parity>
				<sram_uncorrectable_secded>3</sram_uncorrectable_secded>
				<dram_correctable>10</dram_correctable>
				<dram_uncorrectable>20</dram_uncorrectable>
			</volatile>
			<aggregate>
				<sram_correctable>5</sram_correctable>
				<sram_uncorrectable_parity>6</sram_uncorrectable_parity>
				<sram_uncorrectable_secded>7</sram_uncorrectable_secded>
				<dram_correctable>50</dram_correctable>
				<dram_uncorrectable>60</dram_uncorrectable>
				<sram_threshold_exceeded>Yes</sram_threshold_exceeded>
			</aggregate>
		</ecc_errors>
		<remapped_rows>
			<remapped_row_corr>1</remapped_row_corr>
			<remapped_row_unc>3</remapped_row_unc>
			<remapped_row_pending>Yes</remapped_row_pending>
			<remapped_row_failure>No</remapped_row_failure>
		</remapped_rows>
		<temperature>
			<gpu_temp>88 C</gpu_temp>
			<gpu_temp_tlimit>-1 C</gpu_temp_tlimit>
			<gpu_temp_max_tlimit_threshold>-8 C</gpu_temp_max_tlimit_threshold>
			<gpu_temp_slow_tlimit_threshold>-2 C</gpu_temp_slow_tlimit_threshold>
			<gpu_temp_max_gpu_tlimit_threshold>0 C</gpu_temp_max_gpu_tlimit_threshold>
		</temperature>
		<gpu_power_readings>
			<average_power_draw>N/A</average_power_draw>
			<instant_power_draw>412.50 W</instant_power_draw>
			<gpu_ceiling_power_limit>
				<current_power_limit>650.00 W</current_power_limit>
				<default_power_limit>700.00 W</default_power_limit>
			</gpu_ceiling_power_limit>
		</gpu_power_readings>
		<module_power_readings>
			<average_power_draw>900.00 W</average_power_draw>
			<current_power_limit>1000.00 W</current_power_limit>
		</module_power_readings>
		<clocks>
			<graphics_clock>495 MHz</graphics_clock>
			<sm_clock>495 MHz</sm_clock>
			<mem_clock>3201 MHz</mem_clock>
			<video_clock>765 MHz</video_clock>
		</clocks>
		<fabric>
			<state>Completed</state>
			<status>Success</status>
			<health>
				<summary>Limited Capacity</summary>
			</health>
		</fabric>
		<processes>
			<process_info>
				<gpu_instance_id>2</gpu_instance_id>
				<pid>77</pid>
				<type>C</type>
				<process_name>GPU is lost</process_name>
				<used_memory>2990 MiB</used_memory>
			</process_info>
			<process_info>
				<gpu_instance_id>9</gpu_instance_id>
				<pid>78</pid>
				<type>C</type>
				<process_name>a <b> & c</process_name>
				<used_memory>Not available in WDDM driver model</used_memory>
			</process_info>
		</processes>
	</gpu>
</nvidia_smi_log>
